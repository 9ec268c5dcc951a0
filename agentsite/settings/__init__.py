"""Django settings, one topic a file. `.env.example` lists what the environment may set."""

from .accounts import *
from .agents import *
from .core import *
from .database import *
from .email import *
from .limits import *
from .logs import *
from .messaging import *
from .notices import *
from .pages import *
from .security import *
from .size import *
from .storage import *
from .workers import *
