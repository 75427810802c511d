"""Small ImageNet networks with one logit. Layers are named as timm names them, so its published weights load."""

from collections import OrderedDict
from collections.abc import Callable

import torch
from torch import Tensor, nn

Activation = Callable[[], nn.Module]

IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_STD = (58.395, 57.12, 57.375)


def _conv(inputs: int, outputs: int, kernel: int = 1, stride: int = 1, groups: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)


def _relu() -> nn.Module:
    return nn.ReLU(inplace=True)


def _named(**layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(layers))


class Residual(nn.Sequential):
    gain: Tensor | None = None  # (batch, 1, 1, 1); training drops the block for some pictures

    def forward(self, input: Tensor) -> Tensor:
        branch: Tensor = super().forward(input)
        return input + branch if self.gain is None else torch.addcmul(input, branch, self.gain)


def _block(layers: dict[str, nn.Module], residual: bool) -> nn.Sequential:
    return (Residual if residual else nn.Sequential)(OrderedDict(layers))


class SqueezeExcite(nn.Module):
    def __init__(self, channels: int, reduced: int, activation: nn.Module, gate: nn.Module) -> None:
        super().__init__()
        self.conv_reduce = nn.Conv2d(channels, reduced, 1)
        self.conv_expand = nn.Conv2d(reduced, channels, 1)
        self.activation, self.gate = activation, gate

    def weights(self, pooled: Tensor) -> Tensor:
        gated: Tensor = self.gate(self.conv_expand(self.activation(self.conv_reduce(pooled))))
        return gated

    def forward(self, x: Tensor) -> Tensor:
        return x * self.weights(nn.functional.adaptive_avg_pool2d(x, 1))  # ONNX Runtime is slow at `mean`


def _inverted_residual(
    inputs: int, wide: int, outputs: int, kernel: int, stride: int, act: Activation, se: nn.Module
) -> nn.Sequential:
    depthwise, project = _conv(wide, wide, kernel, stride, wide), _conv(wide, outputs)
    layers: dict[str, nn.Module]
    if wide == inputs:
        layers = dict(conv_dw=depthwise, bn1=nn.BatchNorm2d(wide), act1=act(), se=se)
        layers.update(conv_pw=project, bn2=nn.BatchNorm2d(outputs))
    else:
        layers = dict(conv_pw=_conv(inputs, wide), bn1=nn.BatchNorm2d(wide), act1=act())
        layers.update(conv_dw=depthwise, bn2=nn.BatchNorm2d(wide), act2=act(), se=se)
        layers.update(conv_pwl=project, bn3=nn.BatchNorm2d(outputs))
    return _block(layers, inputs == outputs and stride == 1)


def mobilenetv3_large() -> tuple[nn.Sequential, int]:
    stages = [  # stride, outputs, kernel, then each block's expanded and squeezed width
        (1, 16, 3, [(16, 0)]),
        (2, 24, 3, [(64, 0), (72, 0)]),
        (2, 40, 5, [(72, 24), (120, 32), (120, 32)]),
        (2, 80, 3, [(240, 0), (200, 0), (184, 0), (184, 0)]),
        (1, 112, 3, [(480, 120), (672, 168)]),
        (2, 160, 5, [(672, 168), (960, 240), (960, 240)]),
    ]
    blocks, inputs = nn.Sequential(), 16
    for stride, outputs, kernel, widths in stages:
        stage, act = nn.Sequential(), _relu if outputs <= 40 else nn.Hardswish
        for index, (wide, squeezed) in enumerate(widths):
            se = SqueezeExcite(wide, squeezed, nn.ReLU(), nn.Hardsigmoid()) if squeezed else nn.Identity()
            stage.append(_inverted_residual(inputs, wide, outputs, kernel, 1 if index else stride, act, se))
            inputs = outputs
        blocks.append(stage)
    blocks.append(nn.Sequential(_named(conv=_conv(160, 960), bn1=nn.BatchNorm2d(960), act=nn.Hardswish())))
    return _named(conv_stem=_conv(3, 16, 3, 2), bn1=nn.BatchNorm2d(16), act=nn.Hardswish(), blocks=blocks), 960


def efficientnet_b0() -> tuple[nn.Sequential, int]:
    stages = [
        (1, 16, 3, 1),
        (2, 24, 3, 2),
        (2, 40, 5, 2),
        (2, 80, 3, 3),
        (1, 112, 5, 3),
        (2, 192, 5, 4),
        (1, 320, 3, 1),
    ]
    blocks, inputs = nn.Sequential(), 32
    for stride, outputs, kernel, repeats in stages:
        stage = nn.Sequential()
        for index in range(repeats):
            wide = inputs * 6 if len(blocks) else inputs
            se = SqueezeExcite(wide, inputs // 4, nn.SiLU(), nn.Sigmoid())
            stage.append(_inverted_residual(inputs, wide, outputs, kernel, 1 if index else stride, nn.SiLU, se))
            inputs = outputs
        blocks.append(stage)
    body = _named(conv_stem=_conv(3, 32, 3, 2), bn1=nn.BatchNorm2d(32), act1=nn.SiLU(), blocks=blocks)
    for name, layer in (("conv_head", _conv(320, 1280)), ("bn2", nn.BatchNorm2d(1280)), ("act2", nn.SiLU())):
        body.add_module(name, layer)
    return body, 1280


def mobilenetv4_small() -> tuple[nn.Sequential, int]:
    def plain(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Module:
        return _named(conv=_conv(inputs, outputs, kernel, stride), bn1=nn.BatchNorm2d(outputs), act=_relu())

    def unit(conv: nn.Conv2d, act: Activation = nn.Identity) -> nn.Module:
        return _named(conv=conv, bn=nn.BatchNorm2d(conv.out_channels), act=act())

    def bottleneck(inputs: int, wide: int, outputs: int, start: int, middle: int) -> nn.Module:
        layers = {"dw_start": unit(_conv(inputs, inputs, start, 1, inputs))} if start else {}
        layers["pw_exp"] = unit(_conv(inputs, wide), _relu)
        if middle:
            layers["dw_mid"] = unit(_conv(wide, wide, middle, 1 if inputs == outputs else 2, wide), _relu)
        layers["pw_proj"] = unit(_conv(wide, outputs))
        return _block(layers, inputs == outputs)

    third = [(64, 192, 96, 5, 5), *[(96, 192, 96, 0, 3)] * 4, (96, 384, 96, 3, 0)]
    fourth = [(96, 576, 128, 3, 3), (128, 512, 128, 5, 5), (128, 512, 128, 0, 5), (128, 384, 128, 0, 5)]
    blocks = nn.Sequential(
        nn.Sequential(plain(32, 32, 3, 2), plain(32, 32, 1, 1)),
        nn.Sequential(plain(32, 96, 3, 2), plain(96, 64, 1, 1)),
        nn.Sequential(*(bottleneck(*shape) for shape in third)),
        nn.Sequential(*(bottleneck(*shape) for shape in [*fourth, *[(128, 512, 128, 0, 3)] * 2])),
        nn.Sequential(plain(128, 960, 1, 1)),
    )
    return _named(conv_stem=_conv(3, 32, 3, 2), bn1=nn.BatchNorm2d(32), act=_relu(), blocks=blocks), 960


BACKBONES = {backbone.__name__: backbone for backbone in (mobilenetv4_small, mobilenetv3_large, efficientnet_b0)}


def pooled_logit(head: nn.Linear, features: Tensor) -> Tensor:
    """As a convolution, since a matrix product rounds differently for each size of batch."""
    pooled = nn.functional.adaptive_avg_pool2d(features, 1)
    return torch.conv2d(pooled, head.weight[..., None, None], head.bias).flatten()


class FaceNetwork(nn.Module):
    """(batch, side, side, 3) uint8 crops to (batch,) logits."""

    mean: Tensor
    gain: Tensor

    def __init__(self, backbone: str) -> None:
        super().__init__()
        self.body, features = BACKBONES[backbone]()
        self.head = nn.Linear(features, 1)
        nn.init.zeros_(self.head.weight)
        self.register_buffer("mean", torch.tensor(IMAGENET_MEAN).view(1, 3, 1, 1), persistent=False)
        self.register_buffer("gain", 1 / torch.tensor(IMAGENET_STD).view(1, 3, 1, 1), persistent=False)

    def forward(self, crops: Tensor) -> Tensor:
        features = self.body((crops.permute(0, 3, 1, 2).float() - self.mean) * self.gain)
        return pooled_logit(self.head, features)
