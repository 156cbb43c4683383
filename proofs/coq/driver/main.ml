(* Answers one request on standard input, with one line of JSON. Trusted.

   Each answer is the result of a function that theories/Theorems.v is about. The other modules only supply the
   arguments that those theorems hold for whatever they are. *)

open Proved
module Z = Big

let json_list show items = "[" ^ String.concat "," (List.map show items) ^ "]"
let json_rational q = "\"" ^ Z.format "%#x" q.qnum ^ "/" ^ Z.format "%#x" q.qden ^ "\""
let width (lo, hi) = Q.sub (Reader.to_zarith hi) (Reader.to_zarith lo)
let middle (lo, hi) = Reader.of_zarith Q.((Reader.to_zarith lo + Reader.to_zarith hi) / of_int 2)

(* At least the fraction of the box that a part spans in the first [measured] inputs, in 2⁻⁴⁰ths, and never 0. *)
let grains measured box part =
  let span whole side = if Q.leq (width whole) (width side) then Q.one else Q.div (width side) (width whole) in
  let spans = List.filteri (fun i _ -> i < measured) (List.map2 span box part) in
  let fraction = List.fold_left Q.mul Q.one spans in
  Z.max Z.one (Z.cdiv (Z.shift_left fraction.num 40) fraction.den)

(* The open parts of each numbered box. One in which a rule failed is tried again with the next, finer unit. *)
let rec decide kernel how (hints : Hints.t) units boxes =
  match (units, boxes) with
  | [], _ | _, [] -> []
  | unit :: finer, _ -> (
      let search = Search.create unit (Search.condensed_view kernel how) hints ~last:(finer = []) in
      let numbers = Array.of_list (List.map fst boxes) in
      let proofs i = Search.proof search numbers.(i) in
      match check { kernel with input_boxes = List.map snd boxes } how unit hints.helpers hints.forms proofs with
      | None -> failwith "the obligation is not well shaped, or an identity among the hints is not verified"
      | Some parts ->
          let again ((number, _), _) = finer <> [] && Search.failure search number <> None in
          let retried, settled = List.partition again (List.combine boxes parts) in
          List.map (fun ((number, box), parts) -> (number, box, parts, Search.first_open search number)) settled
          @ decide kernel how hints finer (List.map fst retried))

let prove kernel =
  let measured = Reader.count () in
  let how = Hints.condensing () in
  let hints = Hints.read () in
  let show (number, box, parts, step) =
    let lost = List.fold_left (fun sum part -> Z.add sum (grains measured box part)) Z.zero parts in
    let near = match parts with [] -> [] | part :: _ -> List.filteri (fun i _ -> i < 32) part in
    Printf.sprintf {|{"box":%d,"open":%d,"grains":%s,"step":%d,"near":%s}|} number (List.length parts)
      (Z.to_string lost) step
      (json_list json_rational (List.map middle near))
  in
  let boxes = List.mapi (fun number box -> (number, box)) kernel.input_boxes in
  json_list show (decide kernel how hints (Search.units how.condensed_nodes hints) boxes)

let generator kernel =
  let system = Reader.system () in
  let how = Hints.condensing () in
  string_of_bool (has_generator (in_scalars kernel) how system (Hints.guesses (Search.condensed_view kernel how)))

let values kernel =
  let known = evaluate (in_scalars kernel) (Reader.rationals ()) in
  json_list (fun k -> Option.fold ~none:"null" ~some:json_rational (get known k)) (Reader.variables ())

(* A caller that is killed at its time limit cannot stop this process. But a write to its closed pipe does. *)
let end_with_caller () =
  let write_space _ =
    prerr_char ' ';
    flush stderr
  in
  Sys.set_signal Sys.sigpipe Sys.Signal_default;
  Sys.set_signal Sys.sigalrm (Sys.Signal_handle write_space);
  ignore (Unix.setitimer Unix.ITIMER_REAL { Unix.it_value = 0.25; it_interval = 0.25 })

let () =
  end_with_caller ();
  Gc.set { (Gc.get ()) with minor_heap_size = 1 lsl 18; space_overhead = 200 };
  set_binary_mode_in stdin true;
  if Reader.text () <> "outward 3" then failwith "this program is of another version; run `make proved` again";
  let request = Reader.text () in
  let kernel = Reader.kernel_obligation () in
  if not (all_fit kernel) then failwith "the obligation is not well shaped";
  print_endline
    (match request with
    | "prove" -> prove kernel
    | "generator" -> generator kernel
    | "counterexample" -> string_of_bool (is_counterexample (in_scalars kernel) (Reader.rationals ()))
    | "evaluate" -> values kernel
    | _ -> failwith ("unknown request " ^ request))
