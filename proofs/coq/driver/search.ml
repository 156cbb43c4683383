(* Turns a certificate's proof into the checker's steps. Not trusted: a mistake here can only leave a cell open.

   It follows each hint as `check` would. Its roundings differ, so a leaf that fails gets more work. *)

open Proved
module Z = Big
open Bounds

type t = {
  graph : Bounds.t;
  hints : Hints.t;
  forms : form array;
  alternatives : alternative array;
  number_of : (alternative, int) Hashtbl.t;
  boxes : box array;
  is_bounded : bool array;
  last : bool;  (* no finer unit will be tried *)
  failures : (int, int) Hashtbl.t;  (* for a box, the first step whose rule failed *)
  opens : (int, int) Hashtbl.t;  (* and the first that stayed open for any reason *)
}

(* Where the walk is. *)
type place = {
  box : int;
  goal : int option;  (* below a `cases` step *)
  stale : int list option;  (* the variables split since the lines were last made; None if they never were *)
}

(* With the first unit, a network's products fit in a machine word, which is several times as fast. *)
let units (obligation : obligation) (hints : Hints.t) =
  let weights = List.fold_left (fun sum node -> sum + List.length (operands node)) 0 obligation.nodes in
  let is_rectifier = function Apply (Relu, _) -> true | _ -> false in
  let fast = weights > 2000 && List.exists is_rectifier obligation.nodes in
  let bits = if fast then [ 26; 80 ] else if Array.length hints.usages = 0 then [ 128; 1200 ] else [ 128 ] in
  List.map (Z.shift_left Z.one) bits

let create unit (obligation : obligation) (hints : Hints.t) ~last =
  let graph = Bounds.create unit obligation hints in
  let is_bounded = Array.make (Array.length graph.nodes) false in
  Array.iter (fun k -> is_bounded.(k) <- true) hints.bounded;
  let alternatives = Array.of_list obligation.alternatives in
  let number_of = Hashtbl.of_seq (Seq.map (fun (i, a) -> (a, i)) (Array.to_seqi alternatives)) in
  let forms = Array.of_list hints.forms and boxes = Array.of_list obligation.boxes in
  let failures = Hashtbl.create 1 and opens = Hashtbl.create 1 in
  { graph; hints; forms; alternatives; number_of; boxes; is_bounded; last; failures; opens }

let failure s box = Hashtbl.find_opt s.failures box
let first_open s box = Option.value (Hashtbl.find_opt s.opens box) ~default:box
let note table box step = if not (Hashtbl.mem table box) then Hashtbl.add table box step

(* For the generator: the cosine of each sine, and so on. *)
let companions (obligation : obligation) =
  let nodes = Array.of_list obligation.nodes and calls = Hashtbl.create 64 in
  Array.iteri (fun i -> function Apply (f, a) -> Hashtbl.replace calls (f, a) (obligation.inputs + i) | _ -> ()) nodes;
  fun k ->
    let call =
      match nodes.(k - obligation.inputs) with
      | Apply (f, a) -> (
          match companion_of f with OfArgument g -> Some (g, a) | OfValue g -> Some (g, k) | Alone -> None)
      | _ -> None
    in
    Option.value (Option.bind call (Hashtbl.find_opt calls)) ~default:0

let rec first_of (plans : plan list) : plan =
 fun cell ->
  match plans with
  | [] -> Open
  | [ plan ] -> plan cell
  | plan :: rest -> OrElse (plan cell, fun () -> first_of rest cell)

(* ---- Closing one goal ---- *)

let unless_unmet goal next : plan =
 fun cell ->
  let is_unmet t = match get cell t.left_side with Some x -> Z.sign x.lo > if t.strict then -1 else 0 | None -> false in
  match List.find_opt is_unmet goal with Some t -> Unmet t.left_side | None -> next cell

let give_up : plan = fun _ -> Open

(* A pass on Σ weight·variable. The second try keeps more digits of the coefficients. *)
let combined s ?(stop = never) weighted : plan =
  let largest = List.fold_left (fun most (_, w) -> Float.max most (Float.abs w)) 0. weighted in
  let attempt bits _ =
    let factor = Z.shift_left (Z.mul s.graph.unit s.graph.unit) bits in
    let entry (k, w) = (scaled factor (w /. largest), Entry (k, Z.one, Zero)) in
    Combined (combination (List.map entry (List.filter (fun (_, w) -> w <> 0.) weighted)), stop)
  in
  first_of [ attempt 2; attempt 40 ]

let term_by_term s goal : plan =
  let bound _ t next = tighten s.graph t.left_side ~upper:false (unless_unmet goal next) in
  for_each (Array.of_list goal) bound give_up

(* [close] gets each goal with its row in a table of hints, which has one for each goal of each leaf. *)
let each_goal s place row close : plan =
 fun _ ->
  Cases
    (fun goal ->
      let own = if place.goal = None then (row * Array.length s.alternatives) + Hashtbl.find s.number_of goal else row in
      unless_unmet goal (fun cell -> close goal own cell))

let weighted_terms multipliers row goal =
  let width = List.length goal in
  let weight i = if multipliers = [||] then 1. else Float.max 0. multipliers.((row * width) + i) in
  List.mapi (fun i t -> (t.left_side, weight i)) goal

let linear_goal s (rule : Hints.linear) leaf_row goal row : plan =
  let g = s.graph and count = rule.held_count in
  let force i = (rule.held.((leaf_row * count) + i), rule.forces.((row * count) + i)) in
  let forces = List.filter (fun (k, _) -> k >= 0) (List.init count force) in
  let stop k = rule.shallow && match g.nodes.(k) with Some (Apply _ | Maximum _) -> true | _ -> false in
  with_slopes g rule.slopes ~row (combined s ~stop (weighted_terms rule.multipliers row goal @ forces))

(* ---- Forms ---- *)

(* Each way to charge an uncertain entry to the diagonal: by the hint's units, by the diagonal's size, and evenly. *)
let form_attempts s number : plan =
  let usage = s.hints.usages.(number) and g = s.graph in
  let hinted = Hashtbl.create 16 in
  Array.iteri (fun i k -> Hashtbl.add hinted (if k < 0 then None else Some k) usage.member_units.(i)) usage.members;
  let attempt ?(bits = 53) units _ =
    let unit_of z = Option.value (Hashtbl.find_opt units z) ~default:1. in
    let balance i j =
      let mantissa, exponent = Float.frexp (unit_of j /. unit_of i) in
      let ratio = Float.ldexp (Float.round (Float.ldexp mantissa bits)) (exponent - bits) in
      Reader.of_zarith (if Float.is_finite ratio then Q.of_float ratio else Q.one)
    in
    Squares (number, balance)
  in
  let balanced cell =
    let units = Hashtbl.create 16 in
    let add ((i, j), q) =
      match get cell q with
      | Some x when i = j -> Hashtbl.add units i (Float.ldexp 1. (-(snd (Float.frexp (to_float g x.lo)) asr 1)))
      | _ -> ()
    in
    List.iter add s.forms.(number).entries;
    attempt units cell
  in
  (* Short ratios keep the exact elimination fast. *)
  let others = if usage.members = [||] then [] else [ attempt hinted; attempt (Hashtbl.create 1) ] in
  let attempts = first_of (attempt ~bits:5 hinted :: balanced :: others) in
  let is_entry = Hashtbl.create 64 in
  List.iter (fun (_, q) -> Hashtbl.replace is_entry q ()) s.forms.(number).entries;
  let refine k next = if Hashtbl.mem is_entry k then tighten g k ~upper:true (tighten g k ~upper:false next) else next in
  let curves = Hashtbl.of_seq (Seq.map (fun (c : Hints.curve) -> (c.result, c)) (List.to_seq usage.curves)) in
  let by_pieces k next = match Hashtbl.find_opt curves k with Some curve -> bound_curve g curve next | None -> next in
  let thorough = first_of [ attempts; sweep g usage.needs ~style:plain ~refine attempts ] in
  first_of [ sweep g usage.needs attempts; sweep g usage.needs ~refine:by_pieces thorough ]

(* ---- Tightening ---- *)

let tighten_every s style next =
  let g = s.graph in
  sweep g s.hints.order ~style ~refine:(fun k next -> if g.mixed.(k) then tighten_bent g k next else next) next

let tighten_neurons s next =
  let g = s.graph in
  let refine k next = if s.is_bounded.(k) && g.mixed.(k) then tighten_bent g k next else next in
  sweep g s.hints.order ~style:plain ~refine next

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
  sweep g s.hints.order ~style:plain ~refine next

(* ---- Leaves ---- *)

(* The rule's attempt on each goal, once the cell has its lines. *)
let goals s place (rule : Hints.rule) row : plan =
  each_goal s place row @@ fun goal own ->
  let by_terms = term_by_term s goal in
  match rule with
  | Linear rule -> first_of [ linear_goal s rule row goal own; by_terms ]
  | Affine_forms multipliers -> first_of [ combined s (weighted_terms multipliers own goal); by_terms ]
  | Forms rows ->
    first_of (List.map (form_attempts s) (Array.to_list rows.(min row (Array.length rows - 1))) @ [ by_terms ])
  | _ -> by_terms

let as_hinted s place (rule : Hints.rule) row : plan =
  let g = s.graph and order = s.hints.order and goals = goals s place rule row in
  let keeps_lines (rule : Hints.linear) k =
    (g.readers.(k) = [] && Option.is_some g.nodes.(k)) || Array.mem k rule.slopes.neurons
  in
  match (rule, place.stale) with
  | Interval, _ -> sweep g order (each_goal s place row (fun _ _ -> give_up))
  | Linear _, Some [] -> goals
  | Linear rule, Some split when rule.reuse && List.for_all (keeps_lines rule) split ->
      first_of [ goals; sweep g order ~style:plain goals ]
  | Linear _, _ -> sweep g order ~style:plain goals
  | Forms _, _ -> sweep g order goals
  | _ -> tighten_every s { plain with parallel = true } goals

(* Among many inputs, halving a few only makes up for rounding. *)
let most_halvings s place = if List.length s.boxes.(place.box) <= 5 then 12 else 3
let most_moving_inputs = 16
let most_attempts = 256

(* The input whose side is longest beside the root's, if there are few enough for halving to help. *)
let widest_input s place cell =
  let fraction k (lo, hi) =
    let whole = Q.to_float (Q.sub (Reader.to_zarith hi) (Reader.to_zarith lo)) in
    match get cell k with
    | Some x when Z.(gt (x.hi - x.lo) (of_int 4)) && whole > 0. ->
        Some (to_float s.graph (Z.sub x.hi x.lo) /. whole, k, Z.((x.lo + x.hi) asr 1))
    | _ -> None
  in
  let moving = List.filter_map Fun.id (List.mapi fraction s.boxes.(place.box)) in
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
    | Some (_, k, middle) when depth < most_halvings s place -> Split (k, middle, within (depth + 1), within (depth + 1))
    | _ ->
        attempts_left := 0;
        Open
  in
  within 0

let leaf s place number rule row : plan =
  let failed _ =
    note s.failures place.box number;
    note s.opens place.box number;
    Open
  in
  let has_failed = Hashtbl.mem s.failures place.box in
  if has_failed && not s.last then give_up
  else first_of ([ as_hinted s place rule row ] @ (if has_failed then [] else [ insist s place rule row ]) @ [ failed ])

(* ---- The tree ---- *)

let split_on k place = { place with stale = Option.map (List.cons k) place.stale }

(* A variable that has no bounds yet cannot remember a split. *)
let split s k value below above : plan =
  let branch _ = Split (k, value, unless_crossed k below, unless_crossed k above) in
  fun cell -> if Option.is_none (get cell k) then sweep s.graph s.hints.order branch cell else branch cell

let rec from_step s place number : plan =
 fun cell ->
  let hints = s.hints in
  let child i place = from_step s place (hints.children.(number) + i) in
  let argument = hints.arguments.(number) and fresh = { place with stale = Some [] } in
  match hints.actions.(number) with
  | 0 ->
      note s.opens place.box number;
      Open
  | 1 ->
      let place = split_on argument place in
      split s argument (in_units s.graph hints.values.(number)) (child 0 place) (child 1 place) cell
  | 2 ->
      Cases
        (fun goal ->
          let i = Hashtbl.find s.number_of goal in
          child i { place with goal = Some i })
  | action -> (
      match hints.rules.(action - 3) with
      | Tighten_all -> tighten_neurons s (child 0 fresh) cell
      | Tighten_listed lists -> tighten_listed s lists (child 0 fresh) cell
      | Lemmas forms ->
          let rec from i =
            if i = Array.length forms then child i place
            else step (Enclose forms.(i)) (split s forms.(i) Z.zero (fun cell -> from (i + 1) cell) (child i place))
          in
          from 0 cell
      | rule -> leaf s place number rule argument cell)

let proof s box : plan = from_step s { box; goal = None; stale = None } box
