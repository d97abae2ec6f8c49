"""ResNet-18 and ResNet-50 (version 1.5, with the stride on the 3x3 convolution)."""

from collections.abc import Callable

from torch import Tensor, nn

_STAGE_WIDTHS = (64, 128, 256, 512)
_CLASSES = 1000


class _Residual(nn.Module):
    def __init__(self, branch: list[nn.Module], inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.outputs = outputs
        self.branch = nn.Sequential(*branch)
        reshapes = stride != 1 or inputs != outputs
        self.shortcut = _convolution(inputs, outputs, 1, stride) if reshapes else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.branch(x)
        y += self.shortcut(x)
        return y.relu_()


def _convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)
    nn.init.kaiming_normal_(convolution.weight, mode="fan_out", nonlinearity="relu")
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


def _basic(inputs: int, width: int, stride: int) -> _Residual:
    branch = [
        _convolution(inputs, width, 3, stride),
        nn.ReLU(inplace=True),
        _convolution(width, width, 3),
    ]
    return _Residual(branch, inputs, width, stride)


def _bottleneck(inputs: int, width: int, stride: int) -> _Residual:
    branch = [
        _convolution(inputs, width, 1),
        nn.ReLU(inplace=True),
        _convolution(width, width, 3, stride),
        nn.ReLU(inplace=True),
        _convolution(width, 4 * width, 1),
    ]
    return _Residual(branch, inputs, 4 * width, stride)


def _resnet(make_block: Callable[[int, int, int], _Residual], depths: list[int]) -> nn.Module:
    channels = _STAGE_WIDTHS[0]
    layers = [_convolution(3, channels, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    for stage, (width, depth) in enumerate(zip(_STAGE_WIDTHS, depths, strict=True)):
        for index in range(depth):
            block = make_block(channels, width, 2 if stage > 0 and index == 0 else 1)
            layers.append(block)
            channels = block.outputs
    layers += [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, _CLASSES)]
    return nn.Sequential(*layers)


def resnet18() -> nn.Module:
    return _resnet(_basic, [2, 2, 2, 2])


def resnet50() -> nn.Module:
    return _resnet(_bottleneck, [3, 4, 6, 3])
