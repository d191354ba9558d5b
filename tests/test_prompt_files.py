import json

import openpyxl
import pytest

from plancritic import PlancriticError, read_prompts

PROMPTS = ["a dog barks, then rain falls", "café noise; bells"]
FILES = {
    "plain.txt": "a\xa0dog barks, then rain falls\ncafé noise; bells",
    "windows.TXT": "\ufeff\r\na dog barks, then rain falls \r\n\r\ncafé noise; bells\r\n",
    "clean.csv": 'id,prompt\n1,"a dog barks, then rain falls"\n2,café noise; bells\n',
    "excel.csv": "\ufeffMy prompts;\r\n;\r\nid; Caption\r\n"
    '1;a dog barks, then rain falls\r\n;\r\n2;"café noise; bells"\r\n',
    "titled.csv": 'Prompts\nid,prompt\n1,"a dog barks, then rain falls"\n2,café noise; bells\n',
    "padded-title.csv": 'Prompts,,\n,,\nname,prompt,x\na,"a dog barks, then rain falls",\nb,café noise; bells,\n',
    "described.csv": 'Description,Level 1\nnotes,prompt\na,"a dog barks, then rain falls"\nb,café noise; bells\n',
    "titled-column.csv": "Prompts\nprompt\na dog barks, then rain falls\ncafé noise; bells\n",
    "described.json": json.dumps({"description": "A set", "items": [{"text": prompt} for prompt in PROMPTS]}),
    "one-column.csv": "PROMPT\na dog barks, then rain falls\ncafé noise; bells\n",
    "quoted-column.csv": '"prompt"\n"a dog barks, then rain falls"\n"café noise; bells"\n',
    "tabs.tsv": "text\tprompt\nx\ta dog barks, then rain falls\ny\tcafé noise; bells\n",
    "strings.json": json.dumps(PROMPTS),
    "wrapped.json": json.dumps({"prompts": [{"Prompt": prompt} for prompt in PROMPTS]}),
    "lines.jsonl": "\n\n".join(json.dumps({"prompt": prompt, "events": []}) for prompt in PROMPTS),
}


@pytest.mark.parametrize("name", FILES)
def test_every_form_gives_the_same_prompts(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name].encode())
    assert read_prompts(tmp_path / name) == PROMPTS


def test_a_column_can_be_named(tmp_path):
    (tmp_path / "p.csv").write_text("prompt,Sound\nno,rain\n")
    assert read_prompts(tmp_path / "p.csv", column="sound") == ["rain"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.txt", b" \n", "no prompts"),
        ("p.csv", b"", "empty"),
        ("p.txt", "café".encode("cp1252"), "not UTF-8"),
        ("p.txt", "rain".encode("utf-16-le"), "not UTF-8"),
        ("p.csv", b"id;sound\n1;rain\n", "'id', 'sound' with --column"),
        ("p.jsonl", b'{"id": 1, "sound": "rain"}', "'id', 'sound' with --column"),
        ("p.csv", b"prompt,Prompt\na,b\n", "two columns"),
        ("p.csv", b"id,prompt\n1,a dog, then rain\n", "line 2 has more cells"),
        ("p.csv", b"id,prompt\n1,rain\n2,\n", "line 3 has no prompt"),
        ("p.csv", b'id,prompt\n1,"rain\n2,wind\n', "never closed"),
        ("p.jsonl", b'"rain"\n{oops}\n', "line 2 is not JSON"),
        ("p.json", b'["rain", null]', "entry 2 has no prompt"),
        ("p.xlsx", b"PK", "no xlsx workbook"),
        ("p.csv", b"prompt\nrain\n#N/A\n", "line 3 has #N/A"),
        ("p.ods", b"PK", "save it as xlsx"),
    ],
)
def test_a_doubtful_file_gets_a_message_with_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(PlancriticError, match=message):
        read_prompts(tmp_path / name)


def test_a_workbook_gives_the_prompts_of_its_one_visible_sheet_that_has_some(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = "Read me"
    sheet, older = book.create_sheet("Sounds"), book.create_sheet("Older")
    for row in (
        [None, "My sounds"],
        [],
        [None, "PROMPT", "seed"],
        [None, PROMPTS[0], 1, "a note"],
        [],
        [None, PROMPTS[1]],
    ):
        sheet.append(row)
    older.append(["caption"])
    book.save(tmp_path / "p.xlsx")
    with pytest.raises(PlancriticError, match="'Sounds' and 'Older' both"):
        read_prompts(tmp_path / "p.xlsx")
    older.sheet_state = "hidden"
    book.save(tmp_path / "p.xlsx")
    assert read_prompts(tmp_path / "p.xlsx") == PROMPTS
    sheet.append([None, "=B4"])
    book.save(tmp_path / "p.xlsx")
    with pytest.raises(PlancriticError, match="row 7 has a formula that was never worked out"):
        read_prompts(tmp_path / "p.xlsx")
