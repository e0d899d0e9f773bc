"""A chat model's deployment on Azure OpenAI."""

import os
import re
from typing import Any
from urllib.parse import quote, urlencode

from hunch_duckdb.engines.chat import Chat
from hunch_duckdb.engines.settings import Endpoint

_TOKEN_VARIABLE = "AZURE_OPENAI_AD_TOKEN"


class _KeyInHeader(Endpoint):
    def credentials(self) -> tuple[dict[str, str], list[str]]:
        headers, secrets = super().credentials()
        return (headers if self.login or not secrets else {"api-key": secrets[0]}), secrets


class Azure(Chat):
    """A deployment's name says nothing sure about its model, so the price and version come from replies."""

    provider = "azure"
    url_variable = "AZURE_OPENAI_ENDPOINT"
    key_variable = "AZURE_OPENAI_API_KEY"
    has_list_price = False

    def __init__(self, model: str) -> None:
        super().__init__(model)
        given = self.endpoint
        # The portal shows the resource's address, its /openai/v1 address, and a deployment's whole URL.
        resource = re.sub(r"/openai(/v1(/.*)?|/deployments(/.*)?)?$", "", given.url)
        version = os.environ.get("AZURE_OPENAI_API_VERSION", "").strip() or given.api_version or ""
        if re.match(r"\d{4}-", version):
            query = urlencode({"api-version": version})
            self.path = f"/openai/deployments/{quote(self.name, safe='')}/chat/completions?{query}"
        else:
            self.path = "/openai/v1/chat/completions"
        if os.environ.get(_TOKEN_VARIABLE, "").strip() and not os.environ.get(self.key_variable, "").strip():
            self.endpoint = Endpoint(resource, given.host, _TOKEN_VARIABLE, True, given.login)
        else:
            self.endpoint = _KeyInHeader(resource, given.host, self.key_variable, True, given.login)

    def _contradicts(self, served: str) -> bool:
        return False

    def _dialect(self) -> dict[str, Any]:
        return {"max_completion_tokens": self.max_output_tokens, "reasoning_effort": "none"}
