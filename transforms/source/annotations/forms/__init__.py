"""The known forms, one in each module. Where a dataset has several, the first here to give a style wins."""

from robobake.transforms.source.annotations.reader import Form

FORMS: tuple[type[Form], ...] = ()
