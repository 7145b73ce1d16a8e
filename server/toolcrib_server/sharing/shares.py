"""What every user's requests draw on."""

from dataclasses import dataclass, field

from toolcrib._process.fair import FairSemaphore
from toolcrib._process.loop_share import LoopShare
from toolcrib_server.sharing.budget import Budget
from toolcrib_server.sharing.processes import ProcessPool


@dataclass(frozen=True)
class Shares:
    memory: Budget
    loop: LoopShare = field(default_factory=LoopShare)
    processes: ProcessPool = field(default_factory=ProcessPool)
    receiving: FairSemaphore = field(default_factory=lambda: FairSemaphore(4, reserve=12))
    """For gRPC requests as they arrive, since their size is not known until they have."""
