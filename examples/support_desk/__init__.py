"""A support desk: a bot, people who approve its refunds and take over, a reminder and a CRM.

    export SESSIONWIRE_SECRET=$(python3 -c 'import secrets; print(secrets.token_urlsafe())')
    sessionwire token --sub grace --role operator
    uvicorn examples.support_desk.app:app

Customers open http://localhost:8000. Operators sign in with that token at /sync/admin.
"""
