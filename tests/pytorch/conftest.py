import pytest

pytest.register_assert_rewrite("harness")


@pytest.fixture
def project(tmp_path):
    from harness import Project

    return Project(tmp_path)
