"""Google Managed Prometheus's refusals, in front of a real Prometheus.

The answers are those that its users reported: pyrra-dev/pyrra#1063, GoogleCloudPlatform/prometheus-engine#1601 and
istio/istio#43270.
"""

import re

from tests.support.http import Answer, refusal

KNOWN_PARAMETERS = {"query", "time", "timeout", "start", "end", "step", "match[]", "metric", "limit"}


def like_google(proxy):
    def answer(asked):
        for name in asked.fields.keys() - KNOWN_PARAMETERS:
            message = (
                f'Invalid JSON payload received. Unknown name "{name}": Cannot bind query parameter. '
                f"Field '{name}' could not be found in request message."
            )
            return Answer({"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}, 400)
        if re.search(r"__name__\s*(=~|!~|!=)", asked.fields.get("query", "")):
            cause = "convert vector selector failed: =~ is an unsupported matchtype for the __name__ label"
            return refusal(400, f'invalid parameter "query": substitute queries failed: {cause}: invalid argument')
        if re.search(r"__name__\s*(=~|!~|!=)", asked.fields.get("match[]", "")):
            return refusal(400, 'invalid parameter "match[]": invalid selector: exact matcher on __name__ required')
        return proxy.forward(asked)

    proxy.fault = answer
    return proxy
