"""Write the checkpoints in this folder, and beside them what PyTorch says they hold.

Run it once for each PyTorch version, with the folder to fill:

    torchrun --nproc-per-node 2 --master-addr 127.0.0.1 generate.py torch-2.14

It needs safetensors and transformers, and also uses peft, lightning and deepspeed where they are installed.
"""

import argparse
import importlib.util
import inspect
import json
import os
import shutil
import sys
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from safetensors.torch import save_file
from torch import nn
from torch.distributed._tensor import Shard, distribute_tensor
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.distributed.fsdp import StateDictType
from transformers import LlamaConfig, LlamaForCausalLM

expected = {}


def describe(value, key=""):
    if isinstance(value, torch.Tensor):
        return {key: [str(value.dtype).removeprefix("torch."), *value.size()]}
    if isinstance(value, (list, tuple)):
        value = dict(enumerate(value))
    found = {}
    for name, item in value.items() if isinstance(value, dict) else ():
        found |= describe(item, f"{key}.{name}" if key else str(name))
    return found


def record(path, format, state, world_size=None):
    expected[path] = {"format": format, "world_size": world_size, "tensors": describe(state)}


def installed(package):
    return importlib.util.find_spec(package) is not None


def network(rows=6):
    torch.manual_seed(0)
    layers = nn.Sequential(*(nn.Linear(4, 4) for _ in range(3)))
    return nn.ModuleDict({"embed": nn.Embedding(rows, 4), "layers": layers})


def llama():
    sizes = {"hidden_size": 4, "intermediate_size": 4, "num_hidden_layers": 2, "num_attention_heads": 2}
    return LlamaForCausalLM(LlamaConfig(vocab_size=8, **sizes))


def single_files():
    model = network()
    optimizer = torch.optim.Adam(model.parameters())
    sum(parameter.sum() for parameter in model.parameters()).backward()
    optimizer.step()
    weights = model.state_dict()
    dtypes = [
        "float64",
        "float16",
        "bfloat16",
        "int64",
        "int32",
        "int16",
        "int8",
        "uint8",
        "bool",
        "complex64",
        "float8_e4m3fn",
    ]
    typed = {name: torch.zeros(2, 3).to(getattr(torch, name)) for name in dtypes}
    base = torch.zeros(4, 4)
    unusual = {
        "scalar": torch.tensor(1.0),
        "empty": torch.zeros(0, 3),
        "view": base[1:, ::2],
        "listed": [base, (base.t(),)],
        "parameter": nn.Parameter(base),
        "sparse": base.to_sparse(),
        "compressed": base.to_sparse_csr(),
        "quantised": torch.quantize_per_tensor(base, 0.1, 0, torch.qint8),
        "名前": base,
    }
    training = {"model": weights, "optimizer": optimizer.state_dict(), "step": 3, "args": argparse.Namespace(lr=0.1)}
    wrapped = {f"_orig_mod.module.{key}": tensor for key, tensor in network(rows=8).state_dict().items()}
    files = {"weights.pt": weights, "training.pt": training, "wrapped.pt": wrapped, "kinds.pt": typed | unusual}
    for path, state in files.items():
        torch.save(state, path)
        record(path, "torch", state)
    torch.save(training, "protocol4.pt", pickle_protocol=4)
    record("protocol4.pt", "torch", training)
    torch.save(training, "legacy.pt", _use_new_zipfile_serialization=False)
    record("legacy.pt", "torch-legacy", training)
    torch.save(model, "module.pt")
    record("module.pt", "torch", weights)
    save_file(weights | typed, "weights.safetensors", metadata={"format": "pt"})
    record("weights.safetensors", "safetensors", weights | typed)


def library_files():
    model = llama()
    model.save_pretrained("pretrained", max_shard_size=500)
    record("pretrained", "huggingface", model.state_dict())
    if installed("peft"):
        import peft

        adapted = peft.get_peft_model(model, peft.LoraConfig(r=2, target_modules=["q_proj"]))
        adapted.save_pretrained("adapter")
        Path("adapter/README.md").unlink()
        record("adapter", "peft-adapter", peft.get_peft_model_state_dict(adapted))
    if installed("lightning"):
        import lightning

        module = lightning.LightningModule()
        module.model = network()
        trainer = lightning.Trainer(accelerator="cpu", logger=False, enable_checkpointing=False)
        trainer.strategy.connect(module)
        trainer.save_checkpoint("lightning.ckpt")
        record("lightning.ckpt", "torch", torch.load("lightning.ckpt"))


def sharded_files(rank):
    weights = network().state_dict()
    model = FSDP(network(), device_id=torch.device("cpu"))
    with FSDP.state_dict_type(model, StateDictType.SHARDED_STATE_DICT):
        sharded = model.state_dict()
    dcp.save({"model": sharded, "step": 3}, checkpoint_id="dcp")
    record("dcp", "dcp", {"model": weights}, 2)

    mesh = init_device_mesh("cpu", (2,))
    dtensors = {key: distribute_tensor(tensor, mesh, [Shard(0)]) for key, tensor in weights.items()}
    for folder, state in {"sharded-tensors": sharded, "dtensors": dtensors}.items():
        Path(folder).mkdir(exist_ok=True)
        torch.save(state, f"{folder}/rank{rank}.pt")
        record(f"{folder}/rank1.pt", "torch", weights, 2)
        record(folder, "torch", weights, 2)
    if "use_collectives" in inspect.signature(dcp.save).parameters:
        dcp.save(dtensors, checkpoint_id="dcp-per-rank", use_collectives=False)
        record("dcp-per-rank", "dcp", weights, 2)


def deepspeed_files(rank):
    import deepspeed

    for stage in (2, 3):
        model = network().layers
        weights = {key: tensor.clone() for key, tensor in model.state_dict().items()}
        config = {"train_batch_size": 2, "zero_optimization": {"stage": stage}}
        engine, *_ = deepspeed.initialize(model=model, optimizer=torch.optim.Adam(model.parameters()), config=config)
        engine.backward(engine(torch.ones(1, 4)).sum())
        engine.step()
        engine.save_checkpoint(f"zero{stage}")
        record(f"zero{stage}", "deepspeed", weights, 2)
        if rank == 0:
            for script in Path(f"zero{stage}").glob("*.py"):
                script.unlink()


def main():
    dist.init_process_group("gloo")
    rank, folder = dist.get_rank(), Path(sys.argv[1])
    if rank == 0:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
    dist.barrier()
    os.chdir(folder)
    sharded_files(rank)
    if installed("deepspeed"):
        deepspeed_files(rank)
    dist.barrier()
    dist.destroy_process_group()
    if rank == 0:
        single_files()
        library_files()
        lines = (f"{json.dumps(path)}: {json.dumps(facts)}" for path, facts in sorted(expected.items()))
        Path("expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
