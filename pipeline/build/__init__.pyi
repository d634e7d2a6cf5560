from .job import Job as Job
from .job import Queue as Queue
from .run import Summary as Summary
from .run import build as build
