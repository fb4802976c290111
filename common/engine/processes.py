"""Training on several processes under torchrun."""

import os

import torch
from torch import distributed


def join_processes() -> torch.device:
    """Join torchrun's process group, through NCCL on GPUs and gloo otherwise, and return this process's device."""
    device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if torch.cuda.is_available() else "cpu")
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if not distributed.is_initialized():
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    return device


def rank_and_size() -> tuple[int, int]:
    return (distributed.get_rank(), distributed.get_world_size()) if distributed.is_initialized() else (0, 1)
