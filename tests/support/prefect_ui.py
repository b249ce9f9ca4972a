"""Prefect's UI, as a person uses it."""

from tests.support.prefect_api import Api

_IS_TOO_WIDE = "part => part.scrollWidth > Math.min(part.parentElement.clientWidth, innerWidth) + 1"


class Ui:
    def __init__(self, page, address):
        self.page, self.address, self.api = page, address, Api(f"{address}/api")

    def open(self, path):
        self.page.goto(f"{self.address}/v2/{path}")

    def open_form(self, flow):
        self.open(f"deployments/deployment/{self.api.deployment(f'{flow}/gpulake')['id']}/run")
        self.page.get_by_role("heading", name="Parameters").wait_for()

    def choose(self, field, choice):
        self.page.get_by_role("button", name=f"Select {field}").click()
        self.page.get_by_role("option", name=choice, exact=True).click()
        self.page.keyboard.press("Escape")

    def fill(self, label, text):
        """The first text field after the label."""
        field = self.page.get_by_text(label, exact=False).first.locator("xpath=following::textarea[1]")
        field.fill(text)
        self.page.wait_for_timeout(1000)  # The form takes up what was typed after a pause.

    def submit(self):
        """Returns the flow run's id."""
        with self.page.expect_response("**/create_flow_run") as answer:
            self.page.get_by_role("button", name="Submit").click()
        assert answer.value.ok, (answer.value.text(), answer.value.request.post_data)
        return answer.value.json()["id"]

    def cancel(self, flow_run):
        self.open(f"runs/flow-run/{flow_run}")
        self.page.get_by_role("button", name="Open menu").first.click()
        self.page.get_by_role("menuitem", name="Cancel").click()
        self.page.get_by_role("button", name="Cancel Flow Run").click()

    def tab(self, flow_run, name, showing):
        """The text of one of a flow run's tabs, once it shows something."""
        self.open(f"runs/flow-run/{flow_run}?tab={name}")
        panel = self.page.get_by_role("tabpanel", name=name)
        panel.get_by_text(showing).first.wait_for()
        return panel.inner_text()

    def open_artifact(self, flow_run):
        (artifact,) = self.api.records("artifacts", flow_run)
        self.open(f"artifacts/artifact/{artifact['id']}")
        self.page.locator(".prose :is(li, td)").first.wait_for()

    def too_wide_in_artifact(self, flow_run):
        self.open_artifact(flow_run)
        parts = self.page.locator(".prose :is(table, li, p)").all()
        return [part.inner_text() for part in parts if part.evaluate(_IS_TOO_WIDE)]

    def logged(self, flow_run):
        return "\n".join(line["message"] for line in self.api.records("logs", flow_run))
