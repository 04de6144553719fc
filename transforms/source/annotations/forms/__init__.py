"""The known forms, one in each module. Where a dataset has several, the first here to give a style wins."""

from robobake.transforms.source.annotations.forms.agibot import AgiBot
from robobake.transforms.source.annotations.forms.agibot_2026 import AgiBot2026
from robobake.transforms.source.annotations.forms.behavior import Behavior
from robobake.transforms.source.annotations.forms.droid import Droid
from robobake.transforms.source.annotations.forms.galaxea import Galaxea
from robobake.transforms.source.annotations.forms.groot import Groot
from robobake.transforms.source.annotations.forms.molmoact2 import MolmoAct2
from robobake.transforms.source.annotations.forms.robocoin import RoboCoin
from robobake.transforms.source.annotations.forms.sarm import Sarm
from robobake.transforms.source.annotations.forms.scores import Scores
from robobake.transforms.source.annotations.reader import Form

# MolmoAct2's tasks are written to replace a publisher's, so it comes first.
FORMS: tuple[type[Form], ...] = (MolmoAct2, AgiBot, AgiBot2026, Behavior, Galaxea, RoboCoin, Groot, Droid, Sarm, Scores)
