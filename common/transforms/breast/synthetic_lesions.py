"""Drawn masses and calcifications. They show a network where to look, which image-level labels cannot."""

import cv2
import numpy as np


def draw_mass(random: np.random.RandomState, radius_px: float) -> np.ndarray:
    """A square of extra density, from 0 to about 1, with a lobed and sometimes spiculated mass in its middle."""
    half = int(2.5 * radius_px) + 2
    down, right = np.mgrid[-half : half + 1, -half : half + 1].astype(np.float32)
    angle = np.arctan2(down, right)
    lobes = sum(random.uniform(0, 0.45 / k) * np.cos(k * angle + random.uniform(0, 2 * np.pi)) for k in range(2, 8))
    distance = np.hypot(down, right) / (radius_px * (1 + lobes))
    density = np.clip(1 - distance**2, 0, 1) ** random.uniform(0.3, 0.9)
    spicules = np.zeros(density.shape, np.uint8)
    for direction in random.uniform(0, 2 * np.pi, random.randint(8, 25) * (random.rand() < 0.5)):
        tip = half + radius_px * random.uniform(1.2, 2.3) * np.array([np.cos(direction), np.sin(direction)])
        cv2.line(spicules, (half, half), tip.astype(int).tolist(), random.randint(60, 160), 1, cv2.LINE_AA)
    density = np.maximum(density, spicules / 255 * np.clip(2.2 - distance, 0, 1))
    grain = cv2.GaussianBlur(random.normal(size=density.shape), (0, 0), 2)
    return cv2.GaussianBlur(density * (1 + 0.1 * grain / grain.std()), (0, 0), random.uniform(0.6, 0.6 + radius_px / 8))


def draw_calcifications(random: np.random.RandomState, radius_px: float) -> np.ndarray:
    """A square of extra density with a cluster of specks in its middle."""
    half = int(2.5 * radius_px) + 2
    density = np.zeros((2 * half + 1,) * 2)
    specks = random.normal(half, radius_px / 2, (2, random.randint(10, 40))).astype(int).clip(0, 2 * half)
    density[tuple(specks)] = random.uniform(0.5, 2.5, specks.shape[1])
    return cv2.GaussianBlur(density, (0, 0), 0.75)


def add_lesions(image: np.ndarray, random: np.random.RandomState, count: int) -> tuple[np.ndarray, np.ndarray]:
    """A uint8 breast with `count` lesions in it, mostly in dense tissue, and their centres as (row, column)."""
    values = image / 255
    inner = cv2.distanceTransform(np.pad(image > 0, 1).astype(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1] > len(image) / 25
    weights = (inner * values * (values < 0.85)).ravel() + 1e-9
    centres = np.column_stack(
        np.unravel_index(random.choice(values.size, count, p=weights / weights.sum()), values.shape)
    )
    for centre in centres:
        draw = draw_mass if random.rand() < 0.85 else draw_calcifications
        density = draw(random, len(image) * np.exp(random.uniform(np.log(0.02), np.log(0.08))))
        left, top = centre[::-1] - len(density) // 2
        placed = cv2.warpAffine(density, np.array([[1.0, 0, left], [0, 1, top]]), values.shape[::-1])
        values = values + placed * (image > 0) * (1.1 - values) * random.uniform(0.35, 0.8)
    return np.rint(values.clip(0, 1) * 255).astype(np.uint8), centres
