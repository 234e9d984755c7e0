"""Lets accelerate and Lightning use FSDP on CPU, which they reserve for GPUs.

Only the choice of device is changed. Reading the configuration, saving and loading are the libraries' own.
"""

import torch


def allow_in_accelerate():
    from accelerate import DistributedType
    from accelerate.state import AcceleratorState, PartialState

    initialise = AcceleratorState.__init__

    def with_fsdp(state, *args, fsdp_plugin=None, **kwargs):
        initialise(state, *args, fsdp_plugin=fsdp_plugin, **kwargs)
        if fsdp_plugin:
            state.distributed_type, state.fsdp_plugin = DistributedType.FSDP, fsdp_plugin
            PartialState._shared_state["distributed_type"] = DistributedType.FSDP

    AcceleratorState.__init__ = with_fsdp


def allow_in_lightning():
    from lightning.fabric.connector import _Connector
    from lightning.pytorch.trainer.connectors.accelerator_connector import _AcceleratorConnector
    from torch.distributed.fsdp import FullyShardedDataParallel as FSDP

    for connector in (_Connector, _AcceleratorConnector):
        connector._check_strategy_and_fallback = lambda _: None
    wrap = FSDP.__init__
    FSDP.__init__ = lambda *args, **kwargs: wrap(*args, **{**kwargs, "device_id": torch.device("cpu")})
