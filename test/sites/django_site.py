"""Django's own login and logout views, on the port and database that the arguments name."""
import sys

import django
from django.conf import settings

port, database, password = sys.argv[1:]
FORM = '<form method="post">{% csrf_token %}{{ form }}<button>Go</button></form>'
HOME = '<p id="user">{{ user }}</p><form method="post" action="/logout">{% csrf_token %}<button id="logout">Out</button></form>'

settings.configure(
    SECRET_KEY="test",
    ALLOWED_HOSTS=["*"],
    ROOT_URLCONF=__name__,
    LOGIN_URL="/login",
    LOGIN_REDIRECT_URL="/",
    LOGOUT_REDIRECT_URL="/login",
    PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": database}},
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "django.contrib.sessions"],
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.middleware.csrf.CsrfViewMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
    ],
    TEMPLATES=[{
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "OPTIONS": {"loaders": [("django.template.loaders.locmem.Loader", {"registration/login.html": FORM, "home": HOME})]},
    }],
)
django.setup()

from django.contrib.auth import decorators, models, views
from django.core import management, wsgi
from django.core.servers import basehttp
from django.shortcuts import render
from django.urls import path

urlpatterns = [
    path("", decorators.login_required(lambda request: render(request, "home", {"user": request.user}))),
    path("login", views.LoginView.as_view()),
    path("logout", views.LogoutView.as_view()),
]

management.call_command("migrate", verbosity=0)
for name in ("ada", "bob"):
    models.User.objects.create_user(name, password=password)
server = basehttp.ThreadedWSGIServer(("127.0.0.1", int(port)), basehttp.WSGIRequestHandler)
server.set_app(wsgi.get_wsgi_application())
print("ready", flush=True)
server.serve_forever()
