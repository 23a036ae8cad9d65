#!/bin/sh
# Take the next task, carry on from its last checkpoint, and finish it, with curl alone.
#
#   blackboard serve &
#   TOKEN=$(blackboard tokens add --agent shell) sh examples/resume.sh http://127.0.0.1:8000
set -eu
url=${1:?Give the URL of the service.}
: "${TOKEN:?Set TOKEN to what 'blackboard tokens add' printed.}"

# call VERB JSON [IDEMPOTENCY-KEY]. The token goes by standard input, where `ps` cannot show it.
call() {
    answer=$(printf 'Authorization: Bearer %s\n' "$TOKEN" |
        curl --silent --show-error --fail-with-body --header @- \
            --header 'Content-Type: application/json' ${3:+--header "Idempotency-Key: $3"} \
            --data-raw "$2" "$url/v1/$1") || { printf '%s\n' "$answer" >&2; return 1; }
}

# The first value of that name in the last answer, if it is an id or a token.
field() {
    rest=${answer#*\""$1"\":\"}
    printf %s "${rest%%\"*}"
}

call tasks/claim-next '{"lease": "5m"}'
if [ "$answer" = null ]; then
    echo "Nothing is ready."
    exit
fi
task=$(field id) claim=$(field token)

call checkpoints/heads "{\"work\": \"$task\"}"
case $answer in
*'"total":1,'*) checkpoint=$(field id) ;;
*)
    call tasks/release "{\"id\": \"$task\", \"token\": \"$claim\"}"
    echo "Task $task has no single checkpoint to resume from." >&2
    exit 1
    ;;
esac

# What is pending is work for you to do here. This script only reports it.
pending=${answer#*\"pending\":}
printf 'Resuming %s, with this left: %s\n' "$task" "${pending%%,\"constraints\":*}"

call checkpoints/save "{\"work\": \"$task\", \"token\": \"$claim\", \"supersedes\": [\"$checkpoint\"],
    \"done\": ${pending%%,\"constraints\":*}}" "save-$claim"
call tasks/done "{\"id\": \"$task\", \"token\": \"$claim\", \"summary\": \"Finished from the shell\"}" \
    "done-$claim"
echo "Finished $task."
