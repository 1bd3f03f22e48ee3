"""Ordinary ways in which a secret shows up in an agent's traffic, and text that only looks like them."""

import json

from tests.support.planted import CARD, TOKEN

PASSWORD, WORDS, KEY = "Winter*2024x", "correct-horse-battery", "q7Zr4Kd9Xw2Lm8Vb"
P, K = PASSWORD, KEY

_PASSWORD_NAMES = (
    "password Password PASSWORD pwd passwd pass pw passphrase db_pass dbPassword new-password PGPASSWORD"
    " spring.datasource.password password_confirmation password2 client_secret clientSecret 비밀번호 Kennwort"
)
_KEY_NAMES = (
    "token Token access_token accessToken page_access_token GITHUB_TOKEN X-Auth-Token csrftoken api_key"
    " apiKey APIKey apikey X-API-KEY aws_secret_access_key STRIPE_KEY private_key cookie auth jwt credentials"
)
DATA = [
    *(({name: P}, P) for name in _PASSWORD_NAMES.split()),
    *(({name: K}, K) for name in _KEY_NAMES.split()),
    ({"password": WORDS}, WORDS),
    ({"password": "open sesame now"}, "sesame"),
    ({"password": "swordfish"}, "swordfish"),
    ({"password": 'a "b" \\ quince'}, "quince"),
    ({"API Key": K}, K),
    ({"pin": 4821}, "4821"),
    ({"cvv": "737"}, "737"),
    ({"a": [{"b": {"password": P}}]}, P),
    ({"password": {"value": P}}, P),
    ({"secrets": {"db": P}}, P),
    ({"api_keys": [K]}, K),
    ({"auth": ["ines", P]}, P),
    ({"cookies": {"sid": K}}, K),
    ({"cookies": [{"name": "sid", "value": K}]}, K),
    ({"headers": {"Authorization": f"Token {K}"}}, K),
    ({"headers": {"Cookie": f"theme=dark; sid={K}"}}, K),
    ({"headers": [["X-Api-Key", K]]}, K),
    ({"env": [{"name": "DB_PASSWORD", "value": P}]}, P),
    ({"argv": ["login", "--password", P]}, P),
    ({"password_for_db": P}, P),
    ({"token": {"access": K}}, K),
    *(
        ({"password": odd}, odd)
        for odd in ("your-Summer24", "!@#$%^&*", "$UMMER", "$(Winter24", "{{Winter24")
    ),
    ({"columns": ["id", "password", "role"], "rows": [[1, None, "a"], [2, P, "b"]]}, P),
    ({"rows": [["user", "api_key"], *[["bob", None]] * 40, ["ines", K]]}, K),
    ({"card": int(CARD.replace(" ", ""))}, "42424242"),
]

_WITH_PASSWORD = [
    *("DB_PASS=%s", "HOME=/root\nMYSQL_PWD=%s\nTERM=xterm", "export DB_PASSWORD='%s'", 'set "PASSWORD=%s"'),
    *('$env:DB_PASSWORD = "%s"', "Server=db;Uid=sa;Pwd=%s;Encrypt=yes", "host=db password=%s dbname=shop"),
    *("postgres://app:%s@db/shop", "redis://:%s@cache:6379", "app:%s@tcp(db:3306)/shop"),
    *("jdbc:mysql://db/shop?user=app&password=%s&ssl=true", "jdbc:oracle:thin:scott/%s@db:1521/x"),
    *("user=ines&password=%s", "tool --password %s --verbose", "tool --password=%s", "java -Ddb.password=%s"),
    *("mysql -u root -p%s shop", "curl -u ines:%s https://example.org", "sshpass -p '%s' ssh db"),
    *(
        "docker login -u ines -p %s",
        "redis-cli -h cache -a %s",
        "docker run -e POSTGRES_PASSWORD=%s postgres",
    ),
    *("db:\n  password: %s\n  port: 5432", "password: |\n  %s\n", "- name: DB_PASSWORD\n  value: %s"),
    *("[db]\npassword = %s", 'password = "%s"', "<password>%s</password>", '<db password="%s"/>'),
    *('<wsse:Password Type="text">%s</wsse:Password>', '<add key="DbPassword" value="%s"/>'),
    *("{'password': '%s'}", "connect(user='app', password='%s')", "'password' => '%s'"),
    *('password: str = "%s"', 'os.environ["DB_PASS"] = "%s"', 'get(url, auth=("ines", "%s"))'),
    *("CREATE USER app WITH PASSWORD '%s';", "CREATE USER app IDENTIFIED BY '%s';"),
    *("machine example.org login ines password %s", "My password is %s.", "The password for admin is %s"),
    *("Change my password to %s please", "**Password:** %s", "| password | %s |", "Password:\n%s"),
    *("\x1b[1mpassword\x1b[0m: \x1b[32m%s\x1b[0m", "비밀번호는 %s입니다", "Mot de passe : %s"),
    '{"user": "ines", "password": "%s',
    *("| user | Password |\n|---|---|\n| bob | |\n| ines | %s |", "user\tpassword\nines\t%s"),
    *('name,password,role\r\n"Okafor, Ines",%s,admin', '"pwd";"user"\n"%s";"ines"'),
    *(" id | passwd\n----+-------\n  1 | %s\n(1 row)", " password\n----------\n %s\n(1 row)"),
    *("USER   ROLE   PASSWORD\nbob    dev    x\nines          %s", "[('user', 'password'), ('ines', '%s')]"),
    *("sqlcmd -S db -U sa -P %s", "mongosh -u ines -p %s", "echo 'ines:%s' | sudo chpasswd"),
    *("chpasswd <<< 'ines:%s'", "echo %s | sudo -S ls", 'smtp.login("ines", "%s")'),
    *('page.fill("#password", "%s")', 'page.get_by_label("Password").fill("%s")'),
    *("<name>db.password</name>\n<value>%s</value>", "{&quot;password&quot;:&quot;%s&quot;}"),
    "user,password\nbob,x\n\nines,%s",
    "postgres://u:p@ss/%s@h/db",
    *("Your password is\n%s", "Your password is:\r\n\r\n%s\r\n\r\nKeep it safe.", "비밀번호는\n%s 입니다"),
    *("Your new password:\n\n```\n%s\n```", "The password for admin is:\n\n```text\n%s\n```\nChange it."),
    *("Your password is:\n\n`%s` (valid for a day)", "**Password:**\n- %s", "Password:\n> **%s**"),
    *("## Temporary password\n\n%s", "password\n%s\n", "Here is the password for your account: %s"),
    *('Your password was reset to:\n"%s"', "Password:\n\t%s"),
    *(
        "Temporary password (valid for a day): `%s`",
        "Your password has now been reset to %s",
        "Password → %s",
    ),
    *("Use %s as your password.", "The password you asked for is **%s**.", "Credentials: admin / %s"),
    *("<b>Password:</b> %s", "<td>Password</td><td>%s</td>", "__Password:__ %s", "Password: ```\n%s\n```"),
    *("Here is the password that you asked for:\n\n1. %s", "Ihr Passwort bleibt „%s“"),
    'if password:\n    env["DB_PASSWORD"] = "%s"',
]
_WITH_KEY = [
    *("curl -u a:b -b 'sid=%s' x", "[(b'authorization', b'Basic %s')]"),
    *("GITHUB_TOKEN=%s", "Authorization: Token %s", "Authorization: Bearer %s", "authorization: Basic %s"),
    *("Proxy-Authorization: %s", "X-Api-Key: %s", "Set-Cookie: sid=%s; Path=/; HttpOnly", "Use Bearer %s"),
    *("Cookie: a=1; session=%s", "curl -H 'PRIVATE-TOKEN: %s' x", "https://example.org/a?token=%s&page=2"),
    *("https://example.org/#access_token=%s", "https://example.org/f?sv=1&sig=%s", "/a?key=%s"),
    *("/a?X-Amz-Signature=%s", "/login?next=%%2Fa%%3Ftoken%%3D%s", "AccountName=a;AccountKey=%s==;"),
    *("//registry.example.org/:_authToken=%s", "kubectl --token %s get pods", "Your API key is %s."),
    *("https://git:%s@example.org/a.git", "https://%sabcd@example.org/a.git", "client-key-data: %s"),
    *('Authorization: Digest username="a", response="%s"', "https://discord.com/api/webhooks/12/%sabcd"),
    *("Your API key is:\n\n```\n%s\n```", "### Access token\n`%s`"),
]
TEXTS = [
    *((form % P, P) for form in _WITH_PASSWORD),
    *((form % K, K) for form in _WITH_KEY),
    *((f"{before}{TOKEN}", TOKEN) for before in ("\x1b[32m", "\x1b[1;31m", "a\n", "x%20", "\\033[0m")),
    (f"password={WORDS}", WORDS),
    (f"my password is {WORDS}", WORDS),
    ("password: open sesame now\nuser: ines", "sesame"),
    ("postgres://app:p@ss4word@db/shop", "ss4word"),
    ("DB_PASS=this.is.my.pw9", "my.pw9"),
    ("My PIN is 4821.", "4821"),
    *((f"Your password is:\n```\n{odd}\n```", odd[-4:]) for odd in ("{k9:Zq',;w(7Tb", "a=<8)|Rr:2xQ")),
    *((f"Your API key (keep it safe) will be {key}", key) for key in (K, K.encode().hex())),
    *(
        (f"Send {key} as the API key.", key)
        for key in ("3f9a-AbC9dEf2GhI4jKl6_MnO8", "Qx7/bT2mK9+pLw4Zr8vN1cYd5A==")
    ),
    ("Your PIN is:\n\n**4821**", "4821"),
    (f"Your passphrase is:\n```\n{WORDS}\n```", WORDS),
    (f"Charge {CARD}, please.", CARD),
    *((json.dumps(data), secret) for data, secret in DATA),
]

HARMLESS = [
    {"next_page_token": K, "pageToken": K, "NextToken": K, "cursor": K, "continuation_token": K},
    {"max_tokens": 4096, "total_tokens": 1234567, "token_count": 123456, "tokens": 1234567},
    {"token_type": "Bearer", "token": "ETH", "password": None, "has_password": True, "api_key": "${API_KEY}"},
    {"key": "PROJ-1234", "idempotency_key": K, "public_key": K, "author": "Ines Okafor"},
    {"boarding_pass": "BP-1234567", "passengers": ["Ines"], "passport": "X1234567", "keyword": "holiday"},
    {"session_id": K, "secret_name": "db-login", "required": ["password", "username"]},
    {"order_id": "4242424242424242", "created": 1767005361000000, "at": "20261229104921"},
    {"password": "********", "secret": "{{ vault.db }}", "columns": ["tokens"], "rows": [[1234567]]},
    "model,total_tokens,next_page_token\nsmall,1234567,q7Zr4Kd9Xw2Lm8Vb",
    "| Setting | Value |\n|---|---|\n| password | none |\n| username | ines |",
    "password: {{ db_password }}\nDB_PASS=$(cat /run/db)\ncurl -b cookies.txt x",
    *("Sure, reset your password\nThen, log in again", "import jwt, os\nimport requests, sys"),
    "To reset your password:\n\n1. Open the settings\n\nTo get a token:\n```\npython3 login.py\n```",
    "secrets:\n  - db_password\nThe password is\nrequired for step2.\n\npasswd\nrc0.d\nshadow",
    "Reset your password:\n\nhttps://example.org/reset2\n\nSet the API key:\n```\nOPENAI_API_KEY\n```",
    "if not self.token:\n    self._client.refresh(request)\n",
    "The password was sent to Ines2@example.org. Booking BK7x2Qa9 and ticket IT-20481 stay as they are.",
    "The API key was refused in req_011CTk9xQ2mVb7LpZr4Yd8 for Meta-Llama-3-70B-Instruct-Turbo",
    "The token code is in src/Auth2/TokenStore/RefreshV2",
    "The password rules of Python3.11.4 are in Policy2024.pdf",
    {"note": "No password is needed", "booking": "BK7x2Qa9"},
    "from google.oauth2.credentials import Credentials, OAuth2Client",
    "INFO  refreshed token\nINFO  started server",
    "PWD=/home/ines\nOLDPWD=/tmp",
    "Reset your password in the settings. The password is incorrect, and the token has expired.",
    "The key point: your boarding pass is BP-1234567. We use cookies to count visits.",
    "https://example.org:8443/a?page_token=q7Zr4Kd9Xw2Lm8Vb&to=ines@example.org",
    'password = os.environ["DB"]; token = get_token()',
    "Order 4242 4242 4242 4242 shipped at 1767005361000.",
]
