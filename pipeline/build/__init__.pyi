from .execution import Summary as Summary
from .interface import build as build
from .job import Job as Job
from .job import Queue as Queue
