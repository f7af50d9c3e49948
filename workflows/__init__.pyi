from .checking import check as check
from .demonstration import demo as demo
from .demonstration import demo_trials as demo_trials
from .running import Outcome as Outcome
from .running import report as report
from .running import run as run
from .shortcuts import fit as fit
from .shortcuts import simulate as simulate
