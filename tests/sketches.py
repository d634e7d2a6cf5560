"""Datasets with sketches made from arrays, and the ways in which people alter an image."""

import cv2
import numpy as np

from cxrprep.pipeline.features.sketch import Sketch
from cxrprep.pipeline.phantoms import LABELS, phantom
from cxrprep.pipeline.resize import resize
from tests.caches import write_dataset


def chests(count, seed=0, films=1):
    """Synthetic uint8 chests, ``films`` in a row from each patient."""
    rng = np.random.default_rng(seed)
    images = (phantom(rng, LABELS[i // films % 3], 224, patient=seed + i // films) for i in range(count))
    return [np.rint(255 * image).astype(np.uint8) for image in images]


def sketch_rows(images):
    side = Sketch().view.size
    planes = (resize(np.asarray(image, np.float32) / 255, (side, side)) for image in images)
    return np.array([Sketch().compute(plane, 0) for plane in planes])


def sketched(cache, name, images, **columns):
    return write_dataset(cache, name, columns, {"sketch": sketch_rows(images)})


def jpeg(image, quality=60):
    return cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], 0)


def crop(image):
    rows, cols = image.shape
    return image[rows // 8 : -rows // 12, cols // 20 : -cols // 9]


def clahe(image):
    return cv2.createCLAHE(2.0, (8, 8)).apply(np.ascontiguousarray(image))


def turn(image, degrees, *, zoom=1, shift=(0, 0), border=cv2.BORDER_CONSTANT, fill=0):
    rows, cols = image.shape
    affine = cv2.getRotationMatrix2D(((cols - 1) / 2, (rows - 1) / 2), degrees, zoom)
    affine[:, 2] += np.multiply(shift, (cols, rows))
    return cv2.warpAffine(image, affine, (cols, rows), borderMode=border, borderValue=fill)


ALTERATIONS = {
    "jpeg": (jpeg, "re-encoded"),
    "smaller": (lambda image: cv2.resize(image, (128, 150), interpolation=cv2.INTER_AREA), "re-encoded"),
    "gamma": (lambda image: (255 * (image / 255) ** 0.6).astype(np.uint8), "re-contrasted"),
    "clahe": (clahe, "re-contrasted"),
    "crop": (crop, "cropped"),
    "border": (lambda image: np.pad(image, ((0, 0), (25, 25))), "cropped"),
    "invert": (lambda image: 255 - image, "inverted"),
    "mirror": (lambda image: image[:, ::-1], "mirrored"),
    "turn": (lambda image: turn(image, 30), "turned"),
    "turn wide": (lambda image: turn(cv2.resize(image, (320, 224)), -25, fill=255), "turned"),
    "crop and turn": (lambda image: turn(crop(image), 25), "turned"),
    "quarter turn": (np.rot90, "turned"),
    "augmented": (
        lambda image: jpeg(turn(image, 17, zoom=1.1, shift=(0.05, 0), border=cv2.BORDER_REPLICATE), 85)[
            :, ::-1
        ],
        "turned, mirrored",
    ),
    "all": (lambda image: jpeg(clahe(crop(image)), 85)[:, ::-1], "cropped, mirrored, re-contrasted"),
}
"""Each alteration, and the kind of copy that it makes."""
