"""NCCL needs GPUs, so its check is played here over gloo: every rank must have selected a device of its own."""

from unittest import mock

import torch
import torch.distributed as dist

selected = [0]
mock.patch.object(torch.cuda, "set_device", selected.append).start()

dist.init_process_group("gloo")

devices = [None, None]
dist.all_gather_object(devices, selected[-1])
if devices != [0, 1]:
    raise dist.DistBackendError("Duplicate GPU detected : rank 0 and rank 1 both on CUDA device 1b000")
dist.destroy_process_group()
