//! Python source to facts and text edits. Knows nothing of PyTorch.
