"""GaitSet, its motion input, and the import of checkpoints.

An encoder is any ``torch.nn.Module`` whose ``forward(frames, following)`` takes two tensors (B, F, 64, 44)
with values from 0 to 1, the second holding the frame after each of the first, and returns (B, E).
"""

from bayesgait.encoders._gaitset import GaitSet

__all__ = ["GaitSet"]
