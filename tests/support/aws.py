"""moto on loopback, behind a front that adds what it lacks and can be told to misbehave."""

import base64
import io
import json
import logging
import os
import re
import threading
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import boto3
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

from tests.support.running import CHECKOUT

REGION = "us-east-1"
CALLER = "203.0.113.7"
HOST_KEY = "ssh-ed25519 " + base64.b64encode(b"\0\0\0\x0bssh-ed25519\0\0\0 " + bytes(32)).decode()
DEBIAN, OLD_DEBIAN, UBUNTU = (f"ami-0000000000000{end}" for end in ("d122", "d121", "2404"))
_STATUS = {"InsufficientInstanceCapacity": 500, "InternalError": 500, "RequestLimitExceeded": 503}


def documented_policy():
    return json.loads(
        re.search(r"```json\n(.*?)```", (CHECKOUT / "docs/hosts.md").read_text(), re.S)[1]
    )


def console_with(host_key):
    return (
        "[   12.3] cloud-init[600]: Cloud-init running 'modules:final'\r\n"
        f"-----BEGIN SSH HOST KEY KEYS-----\r\n{host_key} root@ip-172-31-0-4\r\n"
        "-----END SSH HOST KEY KEYS-----\r\n"
    )


def error(code, message="Told to fail."):
    body = f"<Errors><Error><Code>{code}</Code><Message>{message}</Message></Error></Errors>"
    return Response(f"<Response>{body}<RequestID>1</RequestID></Response>", _STATUS.get(code, 400))


def reply(action, body):
    return Response(f"<{action}Response>{body}</{action}Response>")


def lost_reply(forward, parameters):
    """The call takes effect, but its caller is not told."""
    forward()
    return error("InternalError")


class Aws:
    def __init__(self, moto):
        self.moto = moto
        self.server = make_server("127.0.0.1", 0, Request.application(self.answer), threaded=True)
        self.url = f"http://127.0.0.1:{self.server.port}"
        secrets = {"aws_access_key_id": "bystander", "aws_secret_access_key": "testing"}
        # The tests' own client, whose calls the front neither counts nor spoils.
        self.ec2 = boto3.client("ec2", REGION, endpoint_url=self.url, **secrets)
        self.reset()

    def reset(self):
        from moto.ec2.models import ec2_backends

        for regions in ec2_backends.values():
            regions.clear()
        self.calls = []  # (action, parameters)
        # For each action, what to do to its next requests: an error's code, None for nothing, or a
        # function of (forward, parameters) that gives the response.
        self.faults = defaultdict(list)
        self.console, self.caller, self.identity = console_with(HOST_KEY), CALLER, "user/ada"
        self.also_offered = []  # moto's tables have no retired types.
        self.launched = {}  # By client token.

    def env(self, folder):
        return {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ENDPOINT_URL_EC2": self.url,
            "AWS_ENDPOINT_URL_STS": self.url,
            "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "false",
            "AWS_DEFAULT_REGION": REGION,
            "AWS_CONFIG_FILE": str(folder / "aws-config"),
            "AWS_SHARED_CREDENTIALS_FILE": str(folder / "aws-credentials"),
            "GPURIG_ADDRESS_URL": f"{self.url}/address",
            "XDG_STATE_HOME": str(folder / "state"),
        }

    def asked(self, action):
        return [parameters for name, parameters in self.calls if name == action]

    @property
    def changes(self):
        return [name for name, _ in self.calls if not name.startswith(("Describe", "Get"))]

    def instances(self):
        groups = self.ec2.describe_instances()["Reservations"]
        every = [it for group in groups for it in group["Instances"]]
        return [it for it in every if it["State"]["Name"] != "terminated"]

    def everything(self):
        groups = self.ec2.describe_security_groups()["SecurityGroups"]
        return {
            *(it["InstanceId"] for it in self.instances()),
            *(it["GroupId"] for it in groups if it["GroupName"] != "default"),
            *(it["KeyName"] for it in self.ec2.describe_key_pairs()["KeyPairs"]),
            *(it["VolumeId"] for it in self.ec2.describe_volumes()["Volumes"]),
        }

    def answer(self, request):
        if request.path == "/address":
            return Response(f"{self.caller}\n")
        body, parameters = request.get_data(), request.form.to_dict()
        action = parameters["Action"]

        def from_moto():
            environ = request.environ | {"wsgi.input": io.BytesIO(body)}
            return Response.from_app(self.moto, environ, buffered=True)

        def forward():
            return self.improved(action, parameters, from_moto)

        if "bystander" in request.headers["Authorization"]:
            return from_moto()
        self.calls.append((action, parameters))
        fault = self.faults[action].pop(0) if self.faults[action] else None
        if callable(fault):
            return fault(forward, parameters)
        return error(fault) if fault else forward()

    def improved(self, action, parameters, from_moto):
        if action == "GetCallerIdentity":
            arn = f"<Arn>arn:aws:iam::123456789012:{self.identity}</Arn>"
            return reply(action, f"<GetCallerIdentityResult>{arn}</GetCallerIdentityResult>")
        if action == "GetConsoleOutput":
            return reply(
                action, f"<output>{base64.b64encode(self.console.encode()).decode()}</output>"
            )
        if action == "RunInstances" and parameters["ClientToken"] in self.launched:
            first, text = self.launched[parameters["ClientToken"]]
            return Response(text) if first == parameters else error("IdempotentParameterMismatch")
        answered = from_moto()
        # The addresses that moto makes up belong to strangers, so gpurig never sees one.
        text = re.sub(
            r"<(ipAddress|privateIpAddress)>[^<]+", r"<\1>127.0.0.1", answered.get_data(True)
        )
        if action == "RunInstances" and answered.status_code == 200:
            self.launched[parameters["ClientToken"]] = parameters, text
        for name in self.also_offered if action == "DescribeInstanceTypeOfferings" else []:
            item = f"<item><instanceType>{name}</instanceType><location>{REGION}b</location></item>"
            text = text.replace("<instanceTypeOfferingSet>", f"<instanceTypeOfferingSet>{item}")
        return Response(text, answered.status_code)


@contextmanager
def aws_server():
    # moto reads this as it is imported. Its own list takes seconds to load into each region.
    with patch.dict(os.environ, MOTO_AMIS_PATH=str(Path(__file__).with_name("aws_amis.json"))):
        from moto.moto_server.werkzeug_app import create_backend_app

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        aws = Aws(create_backend_app("ec2"))
        threading.Thread(target=aws.server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield aws
        finally:
            aws.server.shutdown()
