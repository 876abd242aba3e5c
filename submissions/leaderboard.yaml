title: Hallucination leaderboard
# The fingerprint that `halluc score` prints for a whole run on each benchmark's official data, such as
#   elv_halluc: 0123456789abcdef
# Only that board shows the paper's rows beside it. None is set, as the official files have not been run.
official: {}
