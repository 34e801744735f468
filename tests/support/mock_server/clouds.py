"""The vote routes of Azure OpenAI, Microsoft Foundry and Amazon Bedrock, each with its own authentication."""

from aiohttp import web

from tests.support.mock_server.calls import require_condition

CLOUD_KEY = "mock-cloud-0123456789"


class CloudEndpoints:
    """Routes that accept the credentials that the SDKs' cloud clients send for an API key."""

    def __init__(self, server):
        self.server = server

    def get_routes(self):
        return [
            web.post("/azure/openai/deployments/{name}/chat/completions", self._handle_azure),
            web.post("/foundry/anthropic/v1/messages", self._handle_foundry),
            web.post("/bedrock/anthropic/v1/messages", self._handle_bedrock),
            web.post("/bedrock/openai/v1/chat/completions", self._handle_bedrock),
        ]

    async def _handle_azure(self, request):
        require_condition("api-version" in request.query, "Resource not found", 404)
        _require_key_header(request, "api-key")
        return await self.server.handle_vote(request, "chat", "azure")

    async def _handle_foundry(self, request):
        _require_key_header(request, "x-api-key")
        return await self.server.handle_vote(request, "messages", "foundry")

    async def _handle_bedrock(self, request):
        require_condition(request.headers.get("authorization") == f"Bearer {CLOUD_KEY}", "Invalid bearer token", 401)
        return await self.server.handle_vote(request, "messages" if "anthropic" in request.path else "chat", "bedrock")


def _require_key_header(request, name):
    require_condition("authorization" not in request.headers, "The bearer token is not a Microsoft Entra token", 401)
    require_condition(request.headers.get(name) == CLOUD_KEY, f"Invalid {name}", 401)
