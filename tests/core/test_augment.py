"""Batched augmentation against torchvision, one image at a time."""

import numpy as np
import pytest
import torch
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms.v2 import functional as tv

from steadyfit.data.dataset import Examples
from steadyfit.training.loader import DeviceLoader
from steadyfit.transforms.augmentation import augment, augment_draws

ALL = ["crop", "flip", "color_jitter", "rand_augment"]
DRAWS = augment_draws(seed=0, epoch=1, copy=0, records=300)


@pytest.fixture(params=[1, 3], ids=["grey", "colour"])
def images(request):
    return torch.from_numpy(np.random.default_rng(0).integers(20, 230, (300, request.param, 32, 40)) / 255).float()


def assert_each(images, name, plain):
    before = images.clone()
    expected = torch.stack([plain(image, draws) for image, draws in zip(images, DRAWS, strict=True)])
    errors = (augment(images, [name], DRAWS) - expected).abs()
    # Rounding can tip a few pixels into the next of `equalize`'s 256 bins.
    assert errors.max() < 1.01 / 255
    assert (errors > 2e-4).sum() < 20
    assert torch.equal(images, before)


def test_crop_pads_by_4_and_reaches_every_offset(images):
    assert_each(images, "crop", lambda x, u: tv.crop(tv.pad(x, [4]), int(9 * u[0]), int(9 * u[1]), 32, 40))
    assert set((9 * DRAWS[:, :2]).astype(int).ravel()) == set(range(9))


def test_flip_mirrors_half_of_the_images(images):
    assert_each(images, "flip", lambda x, u: tv.horizontal_flip(x) if u[2] < 0.5 else x)
    assert (DRAWS[:, 2] < 0.5).mean() == pytest.approx(0.5, abs=0.1)


def test_color_jitter_changes_brightness_contrast_and_saturation(images):
    def plain(x, u):
        brightness, contrast, saturation = 0.6 + 0.8 * u[3:6]
        return tv.adjust_saturation(tv.adjust_contrast(tv.adjust_brightness(x, brightness), contrast), saturation)

    assert_each(images, "color_jitter", plain)


def test_rand_augment_is_two_of_torchvisions_operations_at_its_default_magnitude(images):
    theirs, seen = v2.RandAugment(), set()

    def plain(x, u):
        for choice, sign in (u[6:8], u[8:10]):
            name, (magnitudes, signed) = list(theirs._AUGMENTATION_SPACE.items())[int(14 * choice)]
            scale = magnitudes(31, 32, 40)
            magnitude = 0.0 if scale is None else float(scale[9]) * (-1 if signed and sign < 0.5 else 1)
            x = theirs._apply_image_or_video_transform(x, name, magnitude, InterpolationMode.NEAREST, theirs._fill)
            seen.add(name)
        return x

    assert_each(images, "rand_augment", plain)
    assert len(seen) == 14


def test_a_view_depends_on_record_epoch_copy_and_seed_and_not_on_the_batch():
    rows = Examples(np.random.default_rng(0).integers(0, 256, (40, 3, 16, 16), dtype=np.uint8), np.arange(40))

    def views_of_row_7(batch, epoch=1, seed=0):
        views = DeviceLoader(rows, 255, ALL, seed, copies=2).views(np.array(batch), epoch)
        return [x[batch.index(7)].cpu().numpy().tobytes() for x, _ in views]

    alone = views_of_row_7([7])
    assert views_of_row_7(list(range(40))) == views_of_row_7([30, 2, 7]) == alone
    assert len({*alone, *views_of_row_7([7], epoch=2), *views_of_row_7([7], seed=1)}) == 6
