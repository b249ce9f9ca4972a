"""Asking a Prefect server what happened."""

import time

import requests

from tests.support.user import until

BUSY = 503  # Its SQLite database is locked, and a client is to try again.


class Api:
    def __init__(self, url):
        self.url = url

    def __call__(self, method, path, body=None):
        while (answer := requests.request(method, f"{self.url}/{path}", json=body, timeout=60)).status_code == BUSY:
            time.sleep(0.3)
        assert answer.ok, answer.text
        return answer.json() if answer.content else None

    def deployment(self, name):
        return self("GET", f"deployments/name/{name}")

    def start(self, name, /, **parameters):
        path = f"deployments/{self.deployment(name)['id']}/create_flow_run"
        return self("POST", path, {"parameters": parameters})["id"]

    def final_state(self, flow_run):
        def state():
            found = self("GET", f"flow_runs/{flow_run}")["state"]
            return found["type"] in ("COMPLETED", "FAILED", "CANCELLED", "CRASHED") and found

        return until(state, pause=0.3)

    def records(self, kind, flow_run):
        wanted = {"flow_runs": {"id": {"any_": [flow_run]}}}
        return self(
            "POST", f"{kind}/filter", {"logs": {"flow_run_id": {"any_": [flow_run]}}} if kind == "logs" else wanted
        )

    def events(self, resource, flow_run=None):
        wanted = {"event": {"prefix": ["gpulake."]}, "resource": {"id": [resource]}}
        wanted |= {"related": {"id": [f"prefect.flow-run.{flow_run}"]}} if flow_run else {}
        return [one["event"] for one in self("POST", "events/filter", {"filter": wanted})["events"]]

    def save_block(self, kind, name, data):
        block_type = self("GET", f"block_types/slug/{kind}")["id"]
        schemas = self("POST", "block_schemas/filter", {"block_schemas": {"block_type_id": {"any_": [block_type]}}})
        document = {"name": name, "data": data, "block_type_id": block_type, "block_schema_id": schemas[0]["id"]}
        self("POST", "block_documents/", document)
