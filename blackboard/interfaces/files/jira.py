"""The columns of Jira's CSV export, whose names are in its user's language."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from blackboard.common.file_kinds import JIRA_KEY

from .source import SourceFile
from .table_records import possible_headers

_BLOCKS = r".*\((?:blocks?|blocker|blocking|blocked|bloque\w*|blockiert|blocca)\)"
_NAMES = {
    "key": f"{JIRA_KEY}|Key|Clé|Schlüssel|Clave|Chave",
    "summary": "Summary|Résumé|Zusammenfassung|Resumen|Resumo|Riepilogo|Podsumowanie|Тема|Резюме"
    "|要約|概要|摘要|요약",
    "number": "(?:Issue|Work item) id|ID d[eu] ticket|Vorgangs-ID|ID de la incidencia"
    "|ID d[ao] item|Идентификатор (?:проблемы|задачи)|課題 ?ID|问题 ?ID|이슈 ID",
    "description": "Description|Beschreibung|Descripción|Descrição|Descrizione|Opis|Описание"
    "|説明|描述|설명",
    "status": "Status|État|Statut|Estado|Situação|Stato|Статус|ステータス|状态|상태",
    "category": "Status Category|Catégorie d.état|Statuskategorie|Categor[ií]a d[eo] "
    "(?:estado|status)|Категория статуса|ステータス ?カテゴリー?|状态类别|상태 범주",
    "resolution": "R[eé]solution|Lösung|Resolución|Resolução|Risoluzione|Rozwiązanie|Решение"
    "|解決状況|解决结果|해결책?",
    "priority": "Priority|Priorité|Priorität|Prioridade?|Priorità|Priorytet|Приоритет|優先度"
    "|优先级|우선 ?순위",
    "labels": "Labels?|Étiquettes|Stichwörter|Etiquetas|Rótulos|Categorias|Etichette|Etykiety"
    "|Метки|ラベル|标签|레이블",
    "parent": r"Parent(?: id| key)?|Clé parent|ID parent|Übergeordnet|Principal|Clave principal"
    r"|(?:Chave )?pai|親|.*\((?:Epic.Link|Parent Link|Lien d.épopée)\)|Epic Link",
    "created": "Created|Création|Erstellt|Cread[ao]|Criado|Creato|Utworzono|Создано|作成日"
    "|创建日期|만듦",
    "updated": "Updated|Mise à jour|Aktualisiert|Actualizad[ao]|Atualizado|Обновлено|更新日",
    "due": "Due(?: date)?|Date d.échéance|Échéance|Fälligkeitsdatum|Fecha de vencimiento"
    "|Data limite|Data de entrega|Срок исполнения|期限|到期日|기한",
    "comments": "Comments?|Commentaire|Kommentar|Comentar(?:io)?|Comentário|Commento|Komentarz"
    "|Комментарий|コメント|评论|댓글",
    "acceptance": r"Acceptance Criteria|.*\(Acceptance Criteria\)",
    "blocked_by": f"(?:Inward|.*entrante?|Eingehend|.*entrada){_BLOCKS}|(?:Is )?blocked by",
    "blocks": f"(?:Outward|.*sortant|Ausgehend|.*saliente|.*salida|.*saída){_BLOCKS}|Blocks",
}
_COMMENT = re.compile(r"([^;\n]{4,30}\d:\d\d[^;\n]{0,16});([^;\n]{0,200});(.*)", re.S)
_NUMBERED = r"(?:[._]\d+)?"  # how data frames tell repeated names apart


@lru_cache(maxsize=2**15)
def role_of(column: str) -> str | None:
    """What a column holds, if it is one of those that are understood."""
    name = " ".join(unicodedata.normalize("NFKC", column)[:100].replace("_", " ").split())
    for role, names in _NAMES.items():
        if re.fullmatch(f"(?:{names}){_NUMBERED}", name, re.I):
            return role
    return None


def jira_columns(source: SourceFile, delimiter: str | None = None) -> dict[str, str] | None:
    """The first column for each role, if the file is a table with Jira's key and summary."""
    for names in possible_headers(source, delimiter):
        found = {role: name for name in reversed(names) if (role := role_of(name))}
        if {"key", "summary"} <= found.keys():
            return found
    return None


def by_role(record: Mapping[str, Any]) -> dict[str, list[str]]:
    """The cells of a row that are understood and not blank."""
    found: dict[str, list[str]] = {}
    for column, cell in record.items():
        if cell and (role := role_of(column)):
            cells: Iterable[str] = cell if isinstance(cell, list) else [cell]
            if filled := [each.strip() for each in cells if each.strip()]:
                found.setdefault(role, []).extend(filled)
    return found


def comment(cell: str) -> str:
    """A comment, which Jira writes as `time;author;text`, as "author: text"."""
    found = _COMMENT.fullmatch(cell)
    return cell if not found else f"{found[2]}: {found[3]}" if found[2] else found[3]


def comment_time(cell: str) -> str:
    """When a comment was written, as the file spells it; or "" if it does not say."""
    return found[1] if (found := _COMMENT.fullmatch(cell)) else ""


def issue_text(record: Mapping[str, Any]) -> str:
    """An issue's key, summary, description and comments, as one text."""
    cells = by_role(record)
    title = ": ".join([*cells.get("key", [])[:1], *cells.get("summary", [])])
    comments = map(comment, cells.get("comments", []))
    return "\n\n".join([title, *cells.get("description", []), *comments])
