#!/usr/bin/env bash
# Trains on two CPU ranks, then evaluates. train.log is what this printed.
set -e
cd "$(dirname "$0")"
export OMP_NUM_THREADS=1 GLOO_SOCKET_IFNAME=lo PYTHONUNBUFFERED=1 PYTHONDONTWRITEBYTECODE=1

torchrun --nproc_per_node=2 --master_addr=127.0.0.1 --master_port="${PORT:-29610}" train.py
python evaluate.py
