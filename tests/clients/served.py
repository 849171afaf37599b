"""labrun-relay on a loopback port, for clients that run outside a VM."""

import http.client
import json
import os
import subprocess

from harness import BUILD


class ServedRelay:
    """Runs with a Labrun's config and state. Unless it is private, the config names a token."""

    def __init__(self, labrun, env, private=True):
        self.process = subprocess.Popen(
            [BUILD / "labrun-relay", "--listen", "127.0.0.1:0", *["--private"] * private],
            env={**labrun.env, **env},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.port = int(self.process.stdout.readline().rpartition(":")[2])
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.communicate()

    def ask(self, method, path, body=None, token=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        headers = {"Content-Type": "application/json"}
        if token:
            headers["Authorization"] = f"Bearer {token}"
        connection.request(method, path, body and json.dumps(body), headers)
        answer = connection.getresponse()
        text = answer.read().decode()
        connection.close()
        assert answer.status // 100 == 2, text
        return text

    def grant(self, model, **settings):
        body = {"models": [model], "calls": 100, "tokens": 10**7, "usd": 100, **settings}
        return json.loads(self.ask("POST", "/grants", body))

    def spent(self, grant):
        return json.loads(self.ask("DELETE", f"/grants/{grant['id']}"))

    def client_env(self, grant):
        """The whole environment for a client: the variables that an agent gets in its VM."""
        keys = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY")
        return {
            "PATH": os.environ["PATH"],
            "OPENAI_BASE_URL": self.url + "/v1",
            "ANTHROPIC_BASE_URL": self.url,
            "GOOGLE_GEMINI_BASE_URL": self.url,
            **dict.fromkeys(keys, grant["token"]),
        }
