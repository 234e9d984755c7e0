import time

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
model = torch.nn.Linear(1, 1)
if dist.get_rank() == 0:
    # As long as a large model takes to write.
    time.sleep(4)
    torch.save(model.state_dict(), "best.pt")
model.load_state_dict(torch.load("best.pt"))
