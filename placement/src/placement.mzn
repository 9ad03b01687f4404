% A placement problem, written by RippleStream. To solve it: minizinc --solver gecode THIS.mzn
include "seq_precede_chain.mzn";
include "table.mzn";

% Costs are whole numbers of `unit`, and every limit is scaled to `capacity`.
float: unit;
string: unit_name;
int: capacity;

array[int] of string: task_name;
array[int] of int: task_copies;
array[int] of int: flow_from;
array[int] of int: flow_to;
set of int: Task = index_set(task_name);
set of int: Flow = index_set(flow_from);
% The tasks, and then the flows.
set of int: Item = 1..card(Task) + card(Flow);

% A host is a group of identical devices, of which no more are listed than could be used.
array[int] of string: host_name;
array[int] of int: host_count;
array[int] of int: host_device_cost;
array[int] of int: device_host;
array[int] of int: device_number;
set of int: Host = index_set(host_name);
set of int: Device = index_set(device_host);

% The ways that the residency constraints leave to run a task, or to lead a flow from host to host.
array[int] of int: way_item;
array[int] of int: way_from;
array[int] of int: way_to;
array[int] of bool: way_is_local;
array[int] of int: way_cost;
set of int: Way = index_set(way_item);

% Limits on CPU, power and bandwidth. Each device of the host has its own, unless that is 0.
array[int] of int: limit_host;
% What a way takes of a limit, on the device of the task that bears it, or if that is 0, on every device.
array[int] of int: use_way;
array[int] of int: use_limit;
array[int] of int: use_bearer;
array[int] of int: use_amount;

% A task with copies is spread over all of a host's devices, and is given the first.
array[Task] of var Device: device;
array[Task] of var Host: host = [device_host[device[t]] | t in Task];
array[Item] of var 1..max(1, card(Way)): way;
constraint forall(t in Task where task_copies[t] > 1)(device_number[device[t]] = 0);

function array[int, int] of int: ways_of(Item: i) =
  let { array[int] of Way: own = [w | w in Way where way_item[w] = i] } in
  array2d(index_set(own), 1..4, [[w, way_from[w], way_to[w], way_is_local[w]][k] | w in own, k in 1..4]);
predicate takes(Item: i, var Host: from, var Host: to, var bool: is_local) =
  if length(ways_of(i)) = 0 then false else table([way[i], from, to, is_local], ways_of(i)) endif;

constraint forall(t in Task)(takes(t, host[t], host[t], false));
constraint forall(f in Flow)(
  let { Task: a = flow_from[f]; Task: b = flow_to[f] } in
  takes(card(Task) + f, host[a], host[b],
        device[a] = device[b] /\ (task_copies[a] = task_copies[b] \/ host_count[host[a]] = 1)));

constraint forall(l in index_set(limit_host), d in 0..card(Device)
                  where if d = 0 then limit_host[l] = 0 else limit_host[l] = device_host[d] endif)(
  sum(u in index_set(use_way) where use_limit[u] = l)(
    use_amount[u] * (way[way_item[use_way[u]]] = use_way[u]
                     /\ if use_bearer[u] = 0 then true else device[use_bearer[u]] = d endif)) <= capacity);

% Identical devices are taken in order.
constraint forall(h in Host where host_count[h] > 1)(seq_precede_chain(
  [[if device_host[d] = h then device_number[d] + 1 else 0 endif | d in Device][device[t]]
   | t in Task where task_copies[t] = 1] ++ [0]));

function var int: devices_in_use(Host: h) = max(t in Task)(
  (host[t] = h) * (device_number[device[t]] + min(task_copies[t], host_count[h])));
function var int: cost_of(Item: i) =
  let { var 0..max([0] ++ [way_cost[w] | w in Way where way_item[w] = i]): own = (way_cost ++ [0])[way[i]] } in own;
var 0..2100000000: cost = sum(i in Item)(cost_of(i))
  + sum(h in Host where host_device_cost[h] > 0)(host_device_cost[h] * devices_in_use(h));

solve :: int_search(device, input_order, indomain_min) minimize cost;

output [task_name[t] ++ ": " ++ host_name[fix(host[t])] ++ "[\(device_number[fix(device[t])])]\n" | t in Task]
  ++ ["value = \(fix(cost) * unit) " ++ unit_name ++ "\n"];
