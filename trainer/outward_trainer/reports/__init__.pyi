from .page import figures as figures
from .page import write_report as write_report
