accelerate launch --config_file fsdp.yaml --main_process_port "$PORT" train.py
