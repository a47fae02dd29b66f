import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.fuzz import bodies


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
def test_damaged_input_is_read_or_refused_and_nothing_else():
    done = subprocess.run(
        [sys.executable, "-m", "tests.fuzz", "--cases", "200"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "2"},  # each thread takes address space
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr[-2000:]
    assert len(re.findall(r"[1-9]\d+ read, [1-9]\d+ refused, 0 failed", done.stdout)) == 7, done.stdout


def test_every_route_answers_a_valid_body(tmp_path):
    with bodies.application(tmp_path) as http:
        for number in (0, 1, 2):
            for route, body in bodies.samples(number).items():
                reply = bodies.answer(http, route, json.dumps(body))
                assert reply.status_code == 200 and '"problems": [[' not in reply.text, (route, reply.text[:300])
        public = {path for path, methods in http.get("/openapi.json").json()["paths"].items() if "post" in methods}
    assert public <= bodies.samples(0).keys()
