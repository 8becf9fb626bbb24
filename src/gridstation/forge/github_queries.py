"""Every GraphQL document that the station sends to GitHub."""

_PAGE = "pageInfo { hasNextPage endCursor }"
_CHECKS = f"""{_PAGE} nodes {{
  ... on CheckRun {{
    id databaseId name conclusion detailsUrl title summary
    checkSuite {{ app {{ slug }} workflowRun {{ event workflow {{ id name }} }} }}
  }}
  ... on StatusContext {{ id context state description targetUrl createdAt }}
}}"""
_COMMIT = f"oid committedDate statusCheckRollup {{ id state contexts(first: 100) {{ {_CHECKS} }} }}"
_MERGING = "headRefOid mergeStateStatus autoMergeRequest { mergeMethod } isInMergeQueue"
# A removal from the merge queue is about the present commit only while none of the others has come after it.
_QUEUE_EVENTS = (
    "REMOVED_FROM_MERGE_QUEUE_EVENT, ADDED_TO_MERGE_QUEUE_EVENT, PULL_REQUEST_COMMIT, HEAD_REF_FORCE_PUSHED_EVENT"
)
# GitHub charges for each list that it may have to fetch, so nothing here has a list inside a long list.
_PULL = f"""fragment pull on PullRequest {{
  id number url state body baseRefName isCrossRepository mergeable updatedAt mergeCommit {{ oid }}
  {_MERGING} reviewDecision
  comments {{ totalCount }} reviews {{ totalCount }}
  commits(last: 1) {{ nodes {{ commit {{ {_COMMIT} }} }} }}
  timelineItems(last: 1, itemTypes: [{_QUEUE_EVENTS}]) {{
    nodes {{ ... on RemovedFromMergeQueueEvent {{ reason beforeCommit {{ {_COMMIT} }} }} }}
  }}
}}"""
_REMARK = "id body publishedAt author { __typename login }"


def _paged(name: str, owner: str, field: str, selection: str) -> str:
    return f"""query {name}($id: ID!, $after: String) {{
      node(id: $id) {{ ... on {owner} {{ page: {field}(first: 100, after: $after) {{ {selection} }} }} }}
    }}"""


def _mutation(name: str, selection: str = "clientMutationId") -> str:
    field = name[0].lower() + name[1:]
    return f"mutation {name}($input: {name}Input!) {{ done: {field}(input: $input) {{ {selection} }} }}"


REPOSITORY = """query Repository($owner: String!, $name: String!) {
  viewer { login }
  repository(owner: $owner, name: $name) { id viewerPermission }
}"""
RECENT_CHECKS = f"""query RecentChecks($owner: String!, $name: String!) {{
  repository(owner: $owner, name: $name) {{
    defaultBranchRef {{ target {{ ... on Commit {{ {_COMMIT} }} }} }}
    pullRequests(last: 5) {{ nodes {{ commits(last: 1) {{ nodes {{ commit {{ {_COMMIT} }} }} }} }} }}
  }}
}}"""
FIND = f"""query Find($owner: String!, $name: String!, $branch: String!) {{
  repository(owner: $owner, name: $name) {{
    pullRequests(headRefName: $branch, first: 20, orderBy: {{field: CREATED_AT, direction: DESC}}) {{
      nodes {{ ...pull headRepository {{ nameWithOwner }} }}
    }}
  }}
}} {_PULL}"""
POLL = f"query Poll($ids: [ID!]!) {{ nodes(ids: $ids) {{ ...pull }} }} {_PULL}"
MERGING = f"""query Merging($id: ID!) {{
  node(id: $id) {{ ... on PullRequest {{ {_MERGING} isMergeQueueEnabled }} }}
}}"""
ISSUES = f"""query Issues($id: ID!, $labels: [String!], $after: String) {{
  node(id: $id) {{ ... on Repository {{
    page: issues(first: 100, after: $after, states: OPEN, labels: $labels) {{
      {_PAGE} nodes {{ number url title body createdAt labels(first: 100) {{ nodes {{ name }} }} }}
    }}
  }} }}
}}"""
ASSIGNABLE = f"""query Assignable($id: ID!, $login: String!, $after: String) {{
  node(id: $id) {{ ... on Repository {{
    page: assignableUsers(query: $login, first: 100, after: $after) {{ {_PAGE} nodes {{ login }} }}
  }} }}
}}"""
CHECKS = _paged("Checks", "StatusCheckRollup", "contexts", _CHECKS)
COMMENTS = _paged("Comments", "PullRequest", "comments", f"{_PAGE} nodes {{ {_REMARK} isMinimized }}")
REVIEWS = _paged("Reviews", "PullRequest", "reviews", f"{_PAGE} nodes {{ {_REMARK} state }}")
THREADS = _paged(
    "Threads",
    "PullRequest",
    "reviewThreads",
    f"""{_PAGE} nodes {{
      isResolved path line originalLine comments(last: 100) {{ nodes {{ {_REMARK} isMinimized state diffHunk }} }}
    }}""",
)
OPEN = f"{_mutation('CreatePullRequest', 'pullRequest { ...pull }')} {_PULL}"
EDIT = _mutation("UpdatePullRequest")
COMMENT = _mutation("AddComment")
AUTO_MERGE = _mutation("EnablePullRequestAutoMerge")
NO_AUTO_MERGE = _mutation("DisablePullRequestAutoMerge")
MERGE = _mutation("MergePullRequest")
ENQUEUE = _mutation("EnqueuePullRequest")
DEQUEUE = _mutation("DequeuePullRequest")
