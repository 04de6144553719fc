"""The recipe language: load a recipe, and render a frame with it. Needs neither Beam nor a dataset."""

from robobake.recipes.conversation import Rendering
from robobake.recipes.library import BUNDLED, load_recipe
from robobake.recipes.parse import parse_recipe
from robobake.recipes.recipe import Recipe
from robobake.recipes.renderer import Renderer, render
from robobake.schemas.errors import RobobakeError
from robobake.schemas.language import Frame

__all__ = [
    "BUNDLED",
    "Frame",
    "Recipe",
    "Renderer",
    "Rendering",
    "RobobakeError",
    "load_recipe",
    "parse_recipe",
    "render",
]
