"""The last layer of A-Softmax (Liu et al., SphereFace, 2017)."""

from torch import Tensor, nn
from torch.nn import functional as F


class AngularLinear(nn.Linear):
    """A linear layer whose class weights all have unit length.

    Logits |x| cos(theta_j), where theta_j is the angle between x and class j's weight.

    The margin needs the label, so it belongs to the loss: see `common.engine.ASoftmaxLoss`.

    Example:
        >>> AngularLinear(64, 2)(torch.rand(8, 64)).shape
        torch.Size([8, 2])
    """

    def __init__(self, in_features: int, num_classes: int) -> None:
        super().__init__(in_features, num_classes, bias=False)

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, F.normalize(self.weight, dim=1))
