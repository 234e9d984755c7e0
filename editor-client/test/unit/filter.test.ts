import assert from "node:assert/strict";
import { test } from "node:test";
import manifest from "../../package.json";
import { isWatched, withoutTaskBanner } from "../../src/terminal/filter";

const DEFAULTS = manifest.contributes.configuration.properties["firstfault.terminal.commands"].default;

const JOBS = [
  "torchrun --nproc_per_node=8 train.py",
  "/envs/llm/bin/python3.13 -m torch.distributed.run train.py",
  "CUDA_VISIBLE_DEVICES=0,1 NCCL_DEBUG=INFO python train.py",
  'NAME="two words" accelerate launch train.py',
  "cd project && python train.py 2>&1 | tee train.log",
  "source .venv/bin/activate\npython \\\n  train.py",
  "for lr in 1 2; do python train.py --lr $lr; done",
  "(cd project; ./train.py)",
  "$PYTHON train.py",
  "python train.py --name ${",
  "uv run --frozen torchrun train.py",
  "time conda run -n llm deepspeed train.py",
  "ssh node7 tail -f train.log",
  "srun -N 4 ./main",
  "./scripts/launch.sh",
  "bash launch",
  "tail -n 100 -F slurm-*.out",
  "kubectl -n research logs -f trainer-0",
];

const OTHERS = [
  "ls -la",
  "vim train.py",
  "git add launch.sh",
  "grep -r torchrun .",
  "echo 'cd x && python train.py'",
  "which python",
  "python",
  "bash",
  "ssh node7",
  "tail train.log",
  "accelerate config",
  "firstfault run -- python train.py",
  "uv run firstfault check train.py",
  "kubectl logs -f trainer-0 | firstfault check -",
];

for (const line of JOBS) test(`watches ${JSON.stringify(line)}`, () => assert.ok(isWatched(line, DEFAULTS)));
for (const line of OTHERS) test(`ignores ${JSON.stringify(line)}`, () => assert.ok(!isWatched(line, DEFAULTS)));

test("the setting can name everything, nothing, or a team's own launcher", () => {
  assert.ok(isWatched("ls", ["*"]));
  assert.ok(!isWatched("python train.py", []));
  assert.ok(isWatched("make -j4 train-small", ["make train*"]));
  assert.ok(!isWatched("make docs", ["make train*"]));
  assert.ok(isWatched("c++ main.cc", ["c++"]));
});

test("a lost command line is watched unless watching is off", () => {
  assert.ok(isWatched("", DEFAULTS));
  assert.ok(!isWatched("", []));
});

test("a process task's command is taken from its banner", () => {
  assert.equal(
    withoutTaskBanner(" *  Executing task in folder llm: python train.py --at host:1 "),
    "python train.py --at host:1",
  );
  assert.equal(withoutTaskBanner("python train.py --at host:1"), "python train.py --at host:1");
});
