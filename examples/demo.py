"""Cleans up and segments a noisy 4K picture with NumPy: blur, sharpen, edges, then k-means.

Written the usual way, so nearly every operation makes a temporary array of tens of megabytes.
"""

import hashlib

import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.float32]

HEIGHT, WIDTH = 2160, 3840
COLORS = 4


def make_picture() -> Image:
    """Soft colour waves under sensor noise, as planes of red, green and blue."""
    y = np.linspace(0, 1, HEIGHT, dtype=np.float32)[:, None]
    x = np.linspace(0, 1, WIDTH, dtype=np.float32)
    waves = np.stack([np.sin(k * x) * np.cos((12 - k) * y) for k in (3, 5, 8)])
    noise = np.random.default_rng(0).random(waves.shape, dtype=np.float32)
    picture: Image = 0.5 + 0.4 * waves + 0.2 * (noise - 0.5)
    return picture


def blur(image: Image) -> Image:
    padded = np.pad(image, ((0, 0), (1, 1), (1, 1)), mode="edge")
    rows = 0.25 * padded[:, :-2] + 0.5 * padded[:, 1:-1] + 0.25 * padded[:, 2:]
    blurred: Image = 0.25 * rows[:, :, :-2] + 0.5 * rows[:, :, 1:-1] + 0.25 * rows[:, :, 2:]
    return blurred


def sharpen(image: Image) -> Image:
    return np.clip(image + 0.6 * (image - blur(image)), 0, 1)


def edge_strength(image: Image) -> float:
    down, across = np.gradient(image, axis=(1, 2))
    return float(np.sqrt(down**2 + across**2).mean())


def segment(image: Image, rounds: int) -> tuple[NDArray[np.uint8], Image]:
    """Returns the nearest colour of each pixel, and the colours."""
    pixels = image.reshape(3, -1)
    centers = pixels[:, :: pixels.shape[1] // COLORS + WIDTH // 5].T.copy()
    labels = np.zeros(pixels.shape[1], dtype=np.uint8)
    for _ in range(rounds):
        nearest = np.full(pixels.shape[1], np.inf, dtype=np.float32)
        for index, center in enumerate(centers):
            distance = ((pixels - center[:, None]) ** 2).sum(axis=0)
            labels[distance < nearest] = index
            nearest = np.minimum(nearest, distance)
        for index in range(COLORS):
            members = labels == index
            centers[index] = (pixels * members).sum(axis=1) / members.sum()
    return labels, centers


def main() -> None:
    image = make_picture()
    print(f"edge strength with noise: {edge_strength(image):.5f}")
    for _ in range(4):
        image = blur(image)
    image = sharpen(image)
    print(f"edge strength after clean-up: {edge_strength(image):.5f}")

    labels, centers = segment(image, rounds=2)
    for index, center in enumerate(centers):
        color = (center * 255).astype(np.uint8).tobytes().hex()
        print(f"colour #{color}: {(labels == index).mean():.1%} of the picture")
    print("digest:", hashlib.sha256(labels.tobytes() + centers.tobytes()).hexdigest()[:16])


if __name__ == "__main__":
    main()
