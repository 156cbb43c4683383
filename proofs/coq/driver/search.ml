(* Turns a certificate's proof into the checker's steps. Not trusted: a mistake here can only leave a cell open.

   It follows each hint as `check` would. Its roundings differ, so a leaf that fails gets more work. *)

open Proved
open Nodes
open Bounds
module Z = Big

(* One tree of steps: the proof's own, or that of a relation, whose goals are copies of the obligation's. *)
type t = {
  graph : Nodes.t;
  tree : Hints.tree;
  goals : alternative array;
  number_of : alternative -> int;  (* of the goal that stands for one of the obligation's alternatives *)
  links : (int, Hints.link) Hashtbl.t;  (* in a relation, by each term and by its copy *)
  inputs : int -> (int * Float.t) list;  (* of a box, with the widths of their sides *)
  is_bounded : bool array;
  modelled : int list Lazy.t;  (* the nodes of a Taylor model *)
  leaves_below : int array Lazy.t;
  last : bool;  (* no finer unit will be tried *)
  failures : (int, int) Hashtbl.t;  (* for a box, the first step whose rule failed *)
  opens : (int, int) Hashtbl.t;  (* and the first that stayed open for any reason *)
}

(* Where the walk is. *)
type place = {
  box : int;
  goal : int option;  (* below a `cases` step *)
  stale : int list option;  (* the variables split since the lines were last made; None if they never were *)
  relation_step : int option;  (* the step whose relation this is in *)
}

(* The obligation that the steps are about. Its nodes are the condensed ones, so the graph need not be written out. *)
let condensed_view kernel how = condensed (in_scalars { kernel with kernel_graph = [] }) how

(* With the first unit, a network's products fit in a machine word, which is several times as fast. *)
let units nodes (hints : Hints.t) =
  let weights = List.fold_left (fun sum node -> sum + List.length (operands node)) 0 nodes in
  let is_rectifier = function Apply (Relu, _) -> true | _ -> false in
  let trees = hints.tree :: List.map (fun (each : Hints.relation) -> each.steps) (relations hints.tree) in
  let has rule = List.exists (fun (tree : Hints.tree) -> Array.exists rule tree.rules) trees in
  let bits =
    if has (function Monotone _ | Forms _ | Products _ -> true | _ -> false) then [ 128 ]
    else if weights > 2000 && List.exists is_rectifier nodes then [ 26; 80 ]
    else [ 128; 1200 ]
  in
  List.map (Z.shift_left Z.one) bits

(* For each step, how many leaves are below it; or a negative number if one of them is open. *)
let count_leaves (tree : Hints.tree) =
  let counts = Array.make (Array.length tree.actions) 0 in
  for step = Array.length counts - 1 downto 0 do
    let below = Array.sub counts tree.children.(step) (tree.children.(step + 1) - tree.children.(step)) in
    let is_open = tree.actions.(step) = 0 || Array.exists (fun n -> n < 0) below in
    counts.(step) <- (if is_open then -1 else max 1 (Array.fold_left ( + ) 0 below))
  done;
  counts

let with_tree s (tree : Hints.tree) =
  let is_bounded = Array.make (Array.length s.graph.nodes) false in
  Array.iter (fun k -> is_bounded.(k) <- true) tree.bounded;
  let modelled = lazy (List.filter (fun k -> k >= 0 && s.graph.roles.(k) != Source) (Array.to_list tree.order)) in
  { s with tree; is_bounded; modelled; leaves_below = lazy (count_leaves tree) }

let create unit (obligation : obligation) (hints : Hints.t) ~last =
  let goals = Array.of_list obligation.alternatives and boxes = Array.of_list obligation.boxes in
  let width k (lo, hi) = (k, Q.to_float (Q.sub (Reader.to_zarith hi) (Reader.to_zarith lo))) in
  let sides = Array.map (fun box -> lazy (List.mapi width box)) boxes in
  with_tree
    {
      graph = Nodes.create unit obligation hints;
      tree = hints.tree;
      goals;
      number_of = Hashtbl.find (Hashtbl.of_seq (Seq.map (fun (i, a) -> (a, i)) (Array.to_seqi goals)));
      links = Hashtbl.create 1;
      inputs = (fun box -> Lazy.force sides.(box));
      is_bounded = [||];
      modelled = lazy [];
      leaves_below = lazy [||];
      last;
      failures = Hashtbl.create 1;
      opens = Hashtbl.create 1;
    }
    hints.tree

let failure s box = Hashtbl.find_opt s.failures box
let first_open s box = Option.value (Hashtbl.find_opt s.opens box) ~default:box

let note table place step =
  if not (Hashtbl.mem table place.box) then Hashtbl.add table place.box (Option.value place.relation_step ~default:step)

(* ---- Goals ---- *)

(* A step for each alternative. [each] gets the number of its goal, on the cell where that goal's terms are met. *)
let cases s (each : int -> plan) : plan =
  let to_copy t next =
    let carry next (link : Hints.link) = sweep s.graph link.there next in
    List.fold_left carry next (Hashtbl.find_all s.links t.left_side)
  in
  fun _ -> Cases (fun alternative -> List.fold_right to_copy alternative (each (s.number_of alternative)))

(* One attempt serves all the goals, if it needs only the terms that they share. *)
let where_shared s next : plan =
  for_each (Array.of_list s.goals.(0)) (fun _ t next _ -> Shared (t.left_side, next)) next

let unless_unmet s goal next : plan =
 fun cell ->
  let is_unmet t = match get cell t.left_side with Some x -> Z.sign x.lo > if t.strict then -1 else 0 | None -> false in
  match List.find_opt is_unmet goal with
  | None -> next cell
  | Some { left_side = k } ->
      let by_original (link : Hints.link) = sweep s.graph link.back (fun _ -> Unmet link.original) in
      let ways = (fun _ -> Unmet k) :: List.map by_original (Hashtbl.find_all s.links k) in
      unless_crossed k (first_of ways) cell

(* [close] gets each goal with its row in a table of hints, which has one for each goal of each leaf. *)
let each_goal s place row close : plan =
  cases s @@ fun number ->
  let own = if place.goal = None then (row * Array.length s.goals) + number else row in
  unless_unmet s s.goals.(number) (fun cell -> close s.goals.(number) own cell)

(* ---- Passes ---- *)

(* A pass on Σ weight·variable. The second try keeps more digits of the coefficients. *)
let combined s ?(stop = never) weighted : plan =
 fun cell ->
  let g = s.graph and weighted = normalised weighted in
  let forces = weighted @ Pairs.forces g cell ~stop weighted in
  let attempt bits _ = Combined (vector (Z.shift_left (Z.mul g.unit g.unit) bits) forces, stop) in
  first_of [ attempt 2; attempt 40 ] cell

let term_by_term s goal : plan =
  let bound _ t next = tighten s.graph t.left_side ~upper:false (unless_unmet s goal next) in
  for_each (Array.of_list goal) bound give_up

let weighted_terms multipliers row goal =
  let width = List.length goal in
  let weight i = if multipliers = [||] then 1. else Float.max 0. multipliers.((row * width) + i) in
  List.mapi (fun i t -> (t.left_side, weight i)) goal

let held (rule : Hints.linear) leaf_row row =
  let force i = (rule.held.((leaf_row * rule.held_count) + i), rule.forces.((row * rule.held_count) + i)) in
  List.filter (fun (k, _) -> k >= 0) (List.init rule.held_count force)

let linear_goal s (rule : Hints.linear) leaf_row goal row : plan =
  let g = s.graph in
  let stop k = rule.shallow && match g.nodes.(k) with Some (Apply _ | Maximum _) -> true | _ -> false in
  with_slopes g rule.slopes ~row (combined s ~stop (weighted_terms rule.multipliers row goal @ held rule leaf_row row))

(* ---- Tightening ---- *)

let tighten_along g script style next =
  sweep g script ~style ~refine:(fun k next -> if g.mixed.(k) then tighten_bent g k next else next) next

let tighten_every s = tighten_along s.graph s.tree.order

let tighten_neurons s next =
  let g = s.graph in
  let refine k next = if s.is_bounded.(k) && g.mixed.(k) then tighten_bent g k next else next in
  sweep g s.tree.order ~style:plain ~refine next

(* A target's slopes serve its own pass alone, so the default lines are put back after it. *)
let tighten_listed s (lists : Hints.targets list) next =
  let g = s.graph and wanted = Hashtbl.create 64 in
  let add (targets : Hints.targets) row side =
    if side >= 0 then Hashtbl.add wanted (side / 2) (side mod 2 = 1, targets.target_slopes, row)
  in
  List.iter (fun (targets : Hints.targets) -> Array.iteri (add targets) targets.sides) lists;
  let one k next (upper, slopes, row) =
    let wanted reader = reader < k in
    with_slopes g slopes ~row ~wanted (tighten g k ~upper (with_slopes g slopes ~wanted next))
  in
  let refine k next = List.fold_left (one k) next (Hashtbl.find_all wanted k) in
  sweep g s.tree.order ~style:plain ~refine next

(* ---- Taylor models ---- *)

let few_inputs = 4
let most_symbols = 32
let most_modelled_goals = 8

(* Each goal needs a model of its own, so intervals first dismiss those that they can. *)
let by_models s place row close : plan =
  let goals = each_goal s place row close in
  if place.goal = None && Array.length s.goals > 1 then sweep s.graph s.tree.order goals else goals

let affine_goal s (rule : Hints.affine) goal row : plan =
  let n = Array.length rule.named in
  let root i = Array.sub rule.roots (((row * n) + i) * (n + 1)) (n + 1) in
  let hinted = (weighted_terms rule.term_weights row goal, if rule.roots = [||] then [] else List.init n root) in
  let attempt ?bands ?next degree =
    let nodes = Lazy.force s.modelled and symbols = Array.to_list rule.named in
    Models.attempt s.graph ~nodes ~symbols ~hinted ?bands ?next degree goal
  in
  (* The models leave each function with its lines, so a pass needs only those of the products. *)
  let lines _ k next =
    match if k < 0 then None else s.graph.nodes.(k) with
    | Some (Product _) -> step (Enclose k) next
    | Some (Apply (Power _, _)) -> relax s.graph plain k next
    | _ -> next
  in
  let by_pass = for_each s.tree.order lines (first_of [ combined s (fst hinted); term_by_term s goal ]) in
  if rule.second_order then first_of [ attempt 2; attempt ~bands:true 2; attempt 3 ]
  else attempt ~next:by_pass (if n <= few_inputs && not rule.backward then 2 else 1)

let suits_models s (rule : Hints.affine) =
  let is_small = Array.length rule.named <= most_symbols && Array.length s.goals <= most_modelled_goals in
  rule.second_order || (is_small && not rule.zonotope)

(* A proof by affine forms needs many small cells where one model of a higher degree will do. *)
let least_leaves_to_skip = 8

let shortcut s place number next : plan =
  let is_affine = function Hints.Affine_forms _ -> true | _ -> false in
  let symbols () = List.map fst (s.inputs place.box) in
  if
    Array.exists is_affine s.tree.rules
    && (Lazy.force s.leaves_below).(number) >= least_leaves_to_skip
    && List.compare_length_with (s.inputs place.box) few_inputs <= 0
    && Array.length s.goals <= most_modelled_goals
  then
    let degree = if List.length (symbols ()) <= 2 then 4 else 3 in
    let close goal _ = Models.attempt s.graph ~nodes:(Lazy.force s.modelled) ~symbols:(symbols ()) degree goal in
    first_of [ by_models s place 0 close; next ]
  else next

(* ---- Leaves ---- *)

(* The rule's attempt on each goal, once the cell has its lines. *)
let goals s place (rule : Hints.rule) row : plan =
  let g = s.graph in
  let each close = each_goal s place row (fun goal own -> first_of (close goal own @ [ term_by_term s goal ])) in
  match rule with
  | Linear rule when rule.empty ->
      first_of [ with_slopes g rule.slopes ~row (combined s (held rule row row)); each (fun _ _ -> []) ]
  | Linear rule -> each (fun goal own -> [ linear_goal s rule row goal own ])
  | Affine_forms rule ->
      let again goal own = if rule.second_order then [ affine_goal s rule goal own ] else [] in
      each (fun goal own -> combined s (weighted_terms rule.term_weights own goal) :: again goal own)
  | Forms rows ->
      let attempts = List.map (Forms.attempts g) rows.(min row (Array.length rows - 1)) in
      let at_once =
        if place.goal = None && Array.length s.goals > 1 then [ where_shared s (first_of attempts) ] else [] in
      first_of (at_once @ [ each (fun _ _ -> attempts) ])
  | Products leaves ->
      each (fun _ _ -> [ sweep g leaves.(row).facts (Models.by_products g leaves.(row)) ])
  | Monotone script ->
      let finish goal = unless_unmet s goal give_up in
      each (fun goal _ -> [ sweep g script (finish goal); tighten_along g script plain (finish goal) ])
  | _ -> each (fun _ _ -> [])

(* The part of the graph that a pass from these variables reads. *)
let order_up_to s weighted =
  let last = List.fold_left (fun most (k, _) -> max most k) 0 weighted in
  Array.of_seq (Seq.filter (fun k -> k <= last) (Array.to_seq s.tree.order))

let as_hinted s place (rule : Hints.rule) row : plan =
  let g = s.graph and order = s.tree.order and goals cell = goals s place rule row cell in
  let keeps_lines (rule : Hints.linear) k =
    (g.readers.(k) = [] && Option.is_some g.nodes.(k)) || Array.mem k rule.slopes.neurons
  in
  let afresh = sweep g order ~style:plain goals and by_passes = tighten_every s { plain with parallel = true } goals in
  match (rule, place.stale) with
  | Interval, _ -> sweep g order (each_goal s place row (fun _ _ -> give_up))
  | Linear _, Some [] -> goals
  | Linear rule, Some split when rule.reuse && List.for_all (keeps_lines rule) split -> first_of [ goals; afresh ]
  | Linear rule, _ when rule.empty ->
      first_of [ sweep g (order_up_to s (held rule row row)) ~style:plain goals; afresh ]
  | Linear _, _ -> afresh
  | (Forms _ | Products _), _ -> sweep g order goals
  | Monotone _, _ -> first_of [ sweep g order goals; tighten_neurons s goals ]
  | Affine_forms rule, _ when suits_models s rule -> first_of [ by_models s place row (affine_goal s rule); by_passes ]
  | _ -> by_passes

(* Among many inputs, halving a few only makes up for rounding. *)
let most_halvings s place = if List.length (s.inputs place.box) <= 5 then 12 else 3
let most_moving_inputs = 16
let most_attempts = 256

(* The input whose side is longest beside the root's, if there are few enough for halving to help. *)
let widest_input s place cell =
  let fraction (k, whole) =
    match get cell k with
    | Some x when Z.(gt (x.hi - x.lo) (of_int 4)) && whole > 0. ->
        Some (to_float s.graph (Z.sub x.hi x.lo) /. whole, k, Z.((x.lo + x.hi) asr 1))
    | _ -> None
  in
  let moving = List.filter_map fraction (s.inputs place.box) in
  if moving = [] || List.length moving > most_moving_inputs then None
  else Some (List.fold_left max (List.hd moving) moving)

(* Tightens all that it can, and then halves the cell. It stops at the first part that it cannot close. *)
let insist s place rule row : plan =
  let attempts_left = ref most_attempts in
  let attempt = tighten_every s { plain with pieces = 4 } (goals s place rule row) in
  let rec within depth cell =
    decr attempts_left;
    if !attempts_left < 0 then Open else first_of [ attempt; halve depth ] cell
  and halve depth cell =
    match widest_input s place cell with
    | Some (_, k, middle) when depth < most_halvings s place ->
        Split (k, middle, within (depth + 1), within (depth + 1))
    | _ ->
        attempts_left := 0;
        Open
  in
  within 0

let leaf s place number rule row : plan =
  let failed _ =
    note s.failures place number;
    note s.opens place number;
    Open
  in
  let has_failed = Hashtbl.mem s.failures place.box in
  let harder cell = if has_failed then Open else insist s place rule row cell in
  if has_failed && not s.last then give_up else first_of [ as_hinted s place rule row; harder; failed ]

(* ---- The tree ---- *)

let split_on k place = { place with stale = Option.map (List.cons k) place.stale }

(* A variable that has no bounds yet cannot remember a split. *)
let split s k value below above : plan =
  let branch _ = Split (k, value, unless_crossed k below, unless_crossed k above) in
  fun cell -> if Option.is_none (get cell k) then sweep s.graph s.tree.order branch cell else branch cell

let within_relation s place (relation : Hints.relation) =
  let links = Hashtbl.create 16 in
  let add (link : Hints.link) = List.iter (fun k -> Hashtbl.add links k link) [ link.original; link.copy ] in
  List.iter add relation.links;
  let inputs = Array.to_list (Array.combine relation.sources relation.widths) in
  let graph = { s.graph with first_pair = Array.fold_left min s.graph.first_pair relation.paired } in
  let number_of = if place.goal = None then s.number_of else fun _ -> 0 in
  with_tree { s with graph; goals = relation.goals; number_of; links; inputs = (fun _ -> inputs) } relation.steps

let rec from_step s place number : plan =
 fun cell ->
  let tree = s.tree in
  let child i place = from_step s place (tree.children.(number) + i) in
  let argument = tree.arguments.(number) and fresh = { place with stale = Some [] } in
  match tree.actions.(number) with
  | 0 ->
      note s.opens place number;
      Open
  | 1 ->
      let inner = split_on argument place in
      let halves = split s argument (in_units s.graph tree.values.(number)) (child 0 inner) (child 1 inner) in
      shortcut s place number halves cell
  | 2 -> cases s (fun i -> child i { place with goal = Some i }) cell
  | action -> (
      match tree.rules.(action - 3) with
      | Tighten_all -> tighten_neurons s (child 0 fresh) cell
      | Tighten_listed lists -> tighten_listed s lists (child 0 fresh) cell
      | Lemmas forms ->
          let rec from i =
            if i = Array.length forms then child i place
            else step (Enclose forms.(i)) (split s forms.(i) Z.zero (fun cell -> from (i + 1) cell) (child i place))
          in
          from 0 cell
      | Relations each -> by_relation s place number each.(argument) cell
      | rule -> leaf s place number rule argument cell)

(* The relation's whole proof stands for one leaf, so the cell stays open as a whole if any part does. *)
and by_relation s place number relation : plan =
  let inner = within_relation s place relation in
  let steps = from_step inner { place with goal = None; stale = None; relation_step = Some number } 0 in
  let assume _ k next _ = Shared (k, next) in
  first_of [ for_each relation.shared assume (sweep inner.graph relation.setup steps); give_up ]

let proof s box : plan = from_step s { box; goal = None; stale = None; relation_step = None } box
