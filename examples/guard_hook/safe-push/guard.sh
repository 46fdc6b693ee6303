# Claude Code writes the tool call to stdin as JSON. Status 2 blocks it, and the model reads stderr.
if grep -Eq 'git [^;&|"]*push[^;&|"]* (--force|-f|\+)'; then
    echo "No force pushes. Run git pull --rebase, then push again." >&2
    exit 2
fi
