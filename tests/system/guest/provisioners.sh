# shellcheck shell=bash
# Runs in tests/system/provisioners' guest, in the folder that holds the Ansible collection.

repository=$1
# shellcheck source=tests/system/lib/checks.sh
source "$repository/tests/system/lib/checks.sh"
cp -r collections /root/
cd /root || exit

# action [INPUT=VALUE...]: runs the action's step as a runner would, with action.yml's defaults.
action() {
    local folder=$repository/integrations/github
    GITHUB_ACTION_PATH=$folder GITHUB_OUTPUT=outputs GITHUB_PATH=paths python3 - "$folder/action.yml" "$@" <<'PYTHON'
import os, re, sys, yaml
action = yaml.safe_load(open(sys.argv[1]))
inputs = {name: entry["default"] for name, entry in action["inputs"].items()}
inputs.update(argument.split("=", 1) for argument in sys.argv[2:])
(step,) = action["runs"]["steps"]
for name, value in step["env"].items():
    os.environ[name] = inputs[re.fullmatch(r"\$\{\{ inputs\.(\w+) }}", value)[1]]
os.execvp("bash", ["bash", "-e", "-c", step["run"]])
PYTHON
}

# job NAME: runs a GitLab job's script with its variables.
job() {
    python3 - "$repository/integrations/gitlab/rdmactl.gitlab-ci.yml" "$1" <<'PYTHON'
import os, sys, yaml
job = yaml.safe_load(open(sys.argv[1]))[sys.argv[2]]
script = "\n".join(job.get("before_script", []) + job.get("script", []))
os.execvpe("sh", ["sh", "-e", "-c", script], {**job["variables"], **os.environ})
PYTHON
}

# The route leads nowhere. It only makes eth1 the interface that the jobs choose.
ip -batch - <<<'link set eth1 up
    address add 192.0.2.1/24 dev eth1
    route add default dev eth1'
echo 'devices: {rxe0: {type: rxe, netdev: eth1}}' >rdma.yaml

proving 'the GitHub action says what to do on a kernel without rdma_rxe'
# The stand-in for apt logs its calls, and has a package with rdma_rxe only once /root/is-ubuntu exists.
module=$(modinfo -n rdma_rxe) extra=linux-modules-extra-$(uname -r)
mv "$module" rxe.ko
mv /etc/libibverbs.d/rxe.driver .
cat >/usr/local/bin/apt-get <<END
#!/bin/sh
echo "\$*" >>/root/apt-calls
case \$* in
    *ibverbs-providers*) cp /root/rxe.driver /etc/libibverbs.d/ ;;
    *$extra*) [ -e /root/is-ubuntu ] && cp /root/rxe.ko $module ;;
esac
END
chmod +x /usr/local/bin/apt-get
exits 1 action
printed "::error title=rdmactl::the kernel $(uname -r) has no module rdma_rxe" self-hosted
is "$(<apt-calls)" "$(printf -- '-q %s\n' update 'install --yes '{ibverbs-providers,"$extra"})"
exits 1 action config=rdma.yaml
printed '::notice' self-hosted
touch is-ubuntu

proving 'the GitHub action finds drift, gives the runner Soft-RoCE, and then finds none'
exits 2 action mode=check config=rdma.yaml
printed ::error rxe0
exits 0 action
is "$(</sys/class/infiniband/rxe0/parent) $(tail -n 1 outputs)" 'eth1 binary=/guest/bin/rdmactl'
exits 0 runuser -u tester -- ibv_devinfo -d rxe0
exits 0 action mode=check config=rdma.yaml
mkdir snapshots
rdmactl snapshot >snapshots/runner.json
echo 'interfaces: {eth1: {mtu: 9000}}' >jumbo.yaml
exits 2 action mode=check config=jumbo.yaml snapshots=snapshots
printed ::error 9000
exits 1 action "interface=eth0'}, rxe9: {"

proving 'so do the GitLab jobs'
rdma link del rxe0
exits 2 job .rdmactl-drift
grep -q '<failure' rdmactl.xml
exits 0 job .rdmactl-soft-roce
is "$(</sys/class/infiniband/rxe0/parent)" eth1
exits 0 job .rdmactl-drift

proving "Ansible's module changes the host once, and fails on a blocker"
export ANSIBLE_COLLECTIONS_PATH=/root/collections ANSIBLE_PIPELINING=1 ANSIBLE_NOCOLOR=1
exits 2 ansible-playbook -i localhost, -c local --diff "$repository/tests/system/playbooks/apply.yml"
printed 'changed: [localhost] => (item=first)' '+mtu: 4176' 'ok: [localhost] => (item=again)' \
    'failed: [localhost] (item=blocked)' 'as 8;'
is "$(</sys/class/infiniband/rxe2/parent) $(</sys/class/net/eth0/mtu)" 'eth0 4176'
