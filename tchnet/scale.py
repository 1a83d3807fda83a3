from .tiling import View, density_map


def auto_scale(model, image):
    return 1.0, density_map(model, View(image, 1.0))
