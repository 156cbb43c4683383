(* The attempts to close a goal by a form, for the rules `quadratic` and `squares`. Not trusted. *)

open Proved
open Nodes
open Bounds

(* Each way to charge an uncertain entry to the diagonal: by the hint's units, by the diagonal's size, and evenly. *)
let balances g (usage : Hints.usage) number : plan =
  let hinted = Hashtbl.create 16 in
  Array.iteri (fun i k -> Hashtbl.add hinted (if k < 0 then None else Some k) usage.member_units.(i)) usage.members;
  let attempt units _ =
    let unit_of z = Option.value (Hashtbl.find_opt units z) ~default:1. in
    Squares (number, (fun i j -> rational (unit_of j /. unit_of i)), Cholesky.choose)
  in
  let by_diagonal cell =
    let units = Hashtbl.create 16 in
    let add ((i, j), q) =
      match get cell q with
      | Some x when i = j -> Hashtbl.add units i (Float.ldexp 1. (-(snd (Float.frexp (to_float g x.lo)) asr 1)))
      | _ -> ()
    in
    List.iter add g.forms.(number).entries;
    attempt units cell
  in
  first_of (attempt hinted :: by_diagonal :: (if usage.members = [||] then [] else [ attempt (Hashtbl.create 1) ]))

(* With intervals alone; then with each curve bounded piece by piece; and then with passes on the entries too. *)
let attempts g (usage : Hints.usage) : plan =
  match usage.form with
  | None -> sweep g usage.needs give_up
  | Some number ->
      let close = balances g usage number in
      let is_entry =
        Hashtbl.mem (Hashtbl.of_seq (Seq.map (fun (_, q) -> (q, ())) (List.to_seq g.forms.(number).entries))) in
      let by_passes k next = if is_entry k then tighten g k ~upper:true (tighten g k ~upper:false next) else next in
      let curves = Hashtbl.of_seq (Seq.map (fun (c : Hints.curve) -> (c.result, c)) (List.to_seq usage.curves)) in
      let by_pieces k next =
        match Hashtbl.find_opt curves k with Some curve -> bound_curve g curve next | None -> next in
      let thorough = first_of [ close; sweep g usage.needs ~style:plain ~refine:by_passes close ] in
      first_of [ sweep g usage.needs close; sweep g usage.needs ~refine:by_pieces thorough ]
