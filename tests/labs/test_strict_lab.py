"""The strict lab is as strict as the tests on it assume. No part of tuiplan runs here."""

from tests.labs.strict import STRICT
from tests.support import until

pytestmark = STRICT


def test_a_job_that_passes_its_memory_is_killed(strict_user):
    line = "python -c 'bytearray(300 << 20)' | cat"
    job = strict_user.sh("sbatch", "--parsable", "--mem=100M", "--wrap", line).stdout.strip()
    state = ("sacct", "-nXP", "--state=OOM,CD,F", "-S", "now-1hour", "-E", "now", "-o", "State")
    assert until(lambda: strict_user.sh(*state, "-j", job).stdout) == "OUT_OF_MEMORY\n"


def test_only_the_prolog_can_make_a_scratch_directory(strict_user):
    line = "cd $TMPDIR && touch file && pwd && ! mkdir ../another 2> /dev/null"
    job = strict_user.sh("sbatch", "--parsable", "--wait", "-o", "out", "--wrap", line).stdout
    assert strict_user.lines("out") == [f"/mnt/lscratch/{job.strip()}"]
