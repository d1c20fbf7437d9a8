"""Answers a question from a folder of Markdown files, with an embedder, a reranker and a chat model on one server.

pip install langchain-openai
quern pull sentence-transformers/all-MiniLM-L6-v2
quern pull cross-encoder/ms-marco-MiniLM-L6-v2
quern pull HuggingFaceTB/SmolLM2-360M-Instruct
quern serve &
python search_documents.py docs "Which picture formats are read?"
"""

import argparse
from pathlib import Path

import httpx
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_openai import ChatOpenAI, OpenAIEmbeddings

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("folder", type=Path)
parser.add_argument("question")
parser.add_argument("--url", default="http://127.0.0.1:8080/v1")
parser.add_argument("--embedder", default="sentence-transformers/all-MiniLM-L6-v2")
parser.add_argument("--reranker", default="cross-encoder/ms-marco-MiniLM-L6-v2")
parser.add_argument("--chat", default="HuggingFaceTB/SmolLM2-360M-Instruct")
args = parser.parse_args()

texts = (path.read_text(encoding="utf-8-sig") for path in sorted(args.folder.rglob("*.md")))
paragraphs = [part for text in texts for part in text.split("\n\n") if part.strip()]
server = {"base_url": args.url, "api_key": "none"}

# Unless the check is off, LangChain sends the tokens of OpenAI's vocabulary in place of the text.
embedder = OpenAIEmbeddings(
    model=args.embedder, check_embedding_ctx_length=False, model_kwargs={"extra_body": {"truncate": True}}, **server
)
store = InMemoryVectorStore.from_texts(paragraphs, embedder)
near = [found.page_content for found in store.similarity_search(args.question, k=20)]

ranking = {"model": args.reranker, "query": args.question, "documents": near, "top_n": 2, "truncate": True}
results = httpx.post(f"{args.url}/rerank", json=ranking, timeout=None).raise_for_status().json()["results"]
best = "\n\n".join(near[result["index"]] for result in results)

chat = ChatOpenAI(model=args.chat, temperature=0, max_completion_tokens=100, **server)
print(chat.invoke(f"{best}\n\nAnswer from the text above. {args.question}").content)
