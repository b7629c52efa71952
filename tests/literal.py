"""The papers' networks, written layer by layer as they are described."""

import torch
from torch.nn import functional


def beamlearning(network, frames):
    """The paper's layers one by one: padded depthwise and pointwise convolutions, and the crop at the end."""
    x = frames - frames.mean(dim=2, keepdim=True)
    x = x / x.square().mean(dim=(1, 2), keepdim=True).sqrt()
    for layer in network.filterbanks:
        spacing = {"padding": layer.dilation, "dilation": layer.dilation}
        y = functional.conv1d(x, layer.depthwise.reshape(-1, 1, 3), layer.depthwise_bias, groups=x.shape[1], **spacing)
        y = functional.conv1d(y, layer.pointwise.weight[..., None], layer.pointwise.bias)
        y = torch.tanh(layer.norm(y.transpose(1, 2)).transpose(1, 2))
        x = x + y if x.shape == y.shape else y
    return network.dense(functional.selu(network.norm(x.square()[..., 189:-189].mean(dim=2))))


def phase_cnn(network, frames):
    x = torch.stft(frames.flatten(0, 1), 256, window=torch.hann_window(256), center=False, return_complex=True)
    x = x.angle().reshape(len(frames), 1, -1, 129)
    for convolution in network.convolutions:
        x = convolution(x).relu()
    x = x.permute(0, 2, 3, 1).flatten(1)
    for layer in network.hidden:
        x = layer(x).relu()
    return network.dense(x)


def wavegan(generator, critic, latents):
    x = generator.dense(latents).unflatten(1, (16, -1)).transpose(1, 2)
    for layer in generator.layers:
        x = layer(x.relu())
    x = audio = x.tanh()
    for layer in critic.layers:
        x = functional.leaky_relu(layer(x), 0.2)
    return audio[:, 0], critic.dense(x.transpose(1, 2).flatten(1))[:, 0]
