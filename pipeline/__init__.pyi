from .features.lungs import lung_mask as lung_mask
from .features.mf import multi_feature as multi_feature
from .features.pzm import pseudo_zernike as pseudo_zernike
from .readers.decode import read_image as read_image
