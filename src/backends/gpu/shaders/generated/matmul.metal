#pragma STDC FP_CONTRACT OFF
#include <metal_stdlib>
#include <metal_math>
#include <metal_texture>
using namespace metal;
constant int fc_kBits_0 [[function_constant(0)]];
constant int kBits_0 = is_function_constant_defined(fc_kBits_0) ? fc_kBits_0 : int(4);
constant int fc_kTopBits_0 [[function_constant(9)]];
constant int kTopBits_0 = is_function_constant_defined(fc_kTopBits_0) ? fc_kTopBits_0 : int(0);
struct Constants_0
{
    ulong arguments_0;
    int variant_0;
    int slice_0;
    int grid_x_0;
    int grid_z_0;
};
struct KernelContext_0
{
    Constants_0 constant* constants_0;
    array<array<uint, int(256)>, int(2)> threadgroup* level_pairs_0;
    array<array<float4, int(64)>, int(2)> threadgroup* weight_scales_0;
    array<array<float3, int(64)>, int(2)> threadgroup* token_scales_0;
    array<array<array<uint4, int(64)>, int(4)>, int(4)> threadgroup* weights_0;
    array<array<array<uint4, int(64)>, int(4)>, int(2)> threadgroup* inputs_0;
};
float or_else_0(float device* numbers_0, int index_0, float absent_0, KernelContext_0 thread* kernelContext_0)
{
    bool _S1 = numbers_0 != nullptr;
    float device* _S2;
    if(_S1)
    {
        _S2 = numbers_0 + index_0;
    }
    else
    {
        _S2 = (float device*)kernelContext_0->constants_0->arguments_0;
    }
    float number_0 = *_S2;
    float _S3;
    if(_S1)
    {
        _S3 = number_0;
    }
    else
    {
        _S3 = absent_0;
    }
    return _S3;
}
constant int fc_kHasMins_0 [[function_constant(4)]];
constant int kHasMins_0 = is_function_constant_defined(fc_kHasMins_0) ? fc_kHasMins_0 : int(0);
constant int fc_kEntry_0 [[function_constant(6)]];
constant int kEntry_0 = is_function_constant_defined(fc_kEntry_0) ? fc_kEntry_0 : int(0);
constant int fc_kHighBits_0 [[function_constant(8)]];
constant int kHighBits_0 = is_function_constant_defined(fc_kHighBits_0) ? fc_kHighBits_0 : int(0);
constant int fc_kIsLeftAligned_0 [[function_constant(7)]];
constant int kIsLeftAligned_0 = is_function_constant_defined(fc_kIsLeftAligned_0) ? fc_kIsLeftAligned_0 : int(0);
float2 f16tof32_0(uint2 value_0)
{
    thread float2 result_0;
    int i_0 = int(0);
    for(;;)
    {
        if(i_0 < int(2))
        {
        }
        else
        {
            break;
        }
        result_0[i_0] = (as_type<half>((ushort)((value_0[i_0]))));
        i_0 = i_0 + int(1);
    }
    return result_0;
}
constant int fc_kScaleWords_0 [[function_constant(12)]];
constant int kScaleWords_0 = is_function_constant_defined(fc_kScaleWords_0) ? fc_kScaleWords_0 : int(0);
constant int fc_kLowWords_0 [[function_constant(11)]];
constant int kLowWords_0 = is_function_constant_defined(fc_kLowWords_0) ? fc_kLowWords_0 : int(4);
int or_else_1(int device* numbers_1, int index_1, int absent_1, KernelContext_0 thread* kernelContext_1)
{
    bool _S4 = numbers_1 != nullptr;
    int device* _S5;
    if(_S4)
    {
        _S5 = numbers_1 + index_1;
    }
    else
    {
        _S5 = (int device*)kernelContext_1->constants_0->arguments_0;
    }
    int number_1 = *_S5;
    int _S6;
    if(_S4)
    {
        _S6 = number_1;
    }
    else
    {
        _S6 = absent_1;
    }
    return _S6;
}
constant int fc_kHasTable_0 [[function_constant(3)]];
constant int kHasTable_0 = is_function_constant_defined(fc_kHasTable_0) ? fc_kHasTable_0 : int(0);
struct CodeTables_0
{
    array<uint, int(4)> levels_0;
    ushort device* codebook_0;
};
struct MatrixArgs_0
{
    ulong data_0;
    long band_bytes_0;
    long expert_bytes_0;
    int layout_0;
    float scale_0;
    CodeTables_0 tables_0;
};
struct ActivationArgs_0
{
    int kind_0;
    float limit_0;
};
struct OperandArgs_0
{
    MatrixArgs_0 matrix_0;
    float scale_1;
    float device* expert_scales_0;
    float device* bias_0;
    int bias_stride_0;
    ActivationArgs_0 activation_0;
};
struct Inputs_0
{
    ulong data_1;
    int first_column_0;
    int columns_0;
    bool halves_0;
    int heads_0;
};
struct Rows_0
{
    float device* data_2;
    long stride_0;
};
struct Output_0
{
    Rows_0 rows_0;
    Inputs_0 inputs_1;
};
struct JobArgs_0
{
    array<OperandArgs_0, int(2)> operands_0;
    int operand_count_0;
    int rows_1;
    int heads_1;
    int head_stride_0;
    int chunks_0;
    int segments_0;
    int segment_chunks_0;
    Inputs_0 inputs_2;
    Rows_0 addend_0;
    Rows_0 factor_0;
    Output_0 out_0;
    Rows_0 partial_0;
};
struct BlockWork_0
{
    JobArgs_0 device* job_0;
    int block_0;
    int expert_0;
    int tokens_0;
    int first_token_0;
    int device* pairs_0;
    int pairs_per_input_0;
};
struct RowInfo_0
{
    int position_0;
    array<int, int(2)> tables_1;
    int source_0;
    int token_0;
};
struct SnapshotInfo_0
{
    int tokens_1;
    ulong slot_0;
};
struct SpanInfo_0
{
    int first_row_0;
    int tokens_2;
    int position_1;
    int snapshot_count_0;
    SnapshotInfo_0 device* snapshots_0;
    ulong slot_1;
};
struct List_0
{
    SpanInfo_0 device* at_0;
    int count_0;
};
struct KvSplit_0
{
    int row_0;
    int position_2;
    int table_0;
    int split_0;
    int first_0;
    int count_1;
};
struct List_1
{
    KvSplit_0 device* at_0;
    int count_0;
};
struct QueryRun_0
{
    int first_row_1;
    int tokens_3;
};
struct List_2
{
    QueryRun_0 device* at_0;
    int count_0;
};
struct Batch_0
{
    int count_2;
    int top_k_0;
    RowInfo_0 device* rows_2;
    ulong device* pages_0;
    List_0 spans_0;
    array<List_1, int(2)> splits_0;
    List_2 runs_0;
};
struct ExpertTile_0
{
    int expert_1;
    int first_1;
};
struct ExpertLists_0
{
    int device* counts_0;
    int device* pairs_1;
    ExpertTile_0 device* tiles_0;
    int experts_0;
    int capacity_0;
};
struct NormArgs_0
{
    bool present_0;
    bool center_0;
    float epsilon_0;
    float device* weight_0;
    float device* bias_1;
    bool per_run_0;
};
struct Source_0
{
    Rows_0 in_0;
    int width_0;
    NormArgs_0 norm_0;
};
struct MatmulArgs_0
{
    Batch_0 device* batch_0;
    ExpertLists_0 lists_0;
    int pairs_per_input_1;
    int tile_tokens_0;
    int prefetch_chunks_0;
    bool split_k_0;
    Source_0 source_1;
    array<int, int(4)> end_blocks_0;
    array<JobArgs_0, int(4)> jobs_0;
};
BlockWork_0 BlockWork_x24init_0(int3 index_2, KernelContext_0 thread* kernelContext_2)
{
    MatmulArgs_0 device* args_0 = (MatmulArgs_0 device*)kernelContext_2->constants_0->arguments_0;
    thread BlockWork_0 _S7;
    (&_S7)->job_0 = &args_0->jobs_0[kernelContext_2->constants_0->variant_0];
    int _S8 = args_0->end_blocks_0[kernelContext_2->constants_0->variant_0];
    int _S9;
    if((kernelContext_2->constants_0->variant_0) > int(0))
    {
        _S9 = args_0->end_blocks_0[kernelContext_2->constants_0->variant_0 - int(1)];
    }
    else
    {
        _S9 = int(0);
    }
    int blocks_0 = _S8 - _S9;
    int _S10 = index_2.y;
    int _S11 = blocks_0 / (&_S7)->job_0->heads_1;
    int _S12 = _S10 % _S11;
    (&_S7)->block_0 = _S12;
    int _S13 = blocks_0 / (&_S7)->job_0->heads_1;
    int _S14 = _S10 / _S13;
    (&_S7)->expert_0 = _S14;
    int _S15 = index_2.x;
    int _S16 = _S15 * args_0->tile_tokens_0;
    (&_S7)->first_token_0 = _S16;
    (&_S7)->tokens_0 = min(args_0->batch_0->count_2 - _S16, args_0->tile_tokens_0);
    (&_S7)->pairs_0 = nullptr;
    (&_S7)->pairs_per_input_0 = args_0->pairs_per_input_1;
    ExpertLists_0 lists_1 = args_0->lists_0;
    if((args_0->lists_0.experts_0) == int(0))
    {
        return _S7;
    }
    (&_S7)->tokens_0 = int(0);
    if(_S15 >= (*(lists_1.counts_0 + lists_1.experts_0)))
    {
        return _S7;
    }
    ExpertTile_0 device* _S17 = lists_1.tiles_0 + _S15;
    ExpertTile_0 entry_0 = *_S17;
    (&_S7)->expert_0 = (*_S17).expert_1;
    (&_S7)->pairs_0 = lists_1.pairs_1 + (entry_0.expert_1 * lists_1.capacity_0 + entry_0.first_1);
    (&_S7)->tokens_0 = min(*(lists_1.counts_0 + entry_0.expert_1) - entry_0.first_1, args_0->tile_tokens_0);
    return _S7;
}
void fill_level_pairs_0(int operand_0, CodeTables_0 device* tables_2, int thread_0, KernelContext_0 thread* kernelContext_3)
{
    if(kHasTable_0 == int(0))
    {
        return;
    }
    int _S18 = thread_0 % int(16);
    int _S19 = thread_0 / int(16);
    (*kernelContext_3->level_pairs_0)[operand_0][thread_0] = (((tables_2->levels_0[_S18 / int(4)]) >> uint(_S18 % int(4) * int(8))) & 255U) | ((((tables_2->levels_0[_S19 / int(4)]) >> uint(_S19 % int(4) * int(8))) & 255U) << 8U);
    return;
}
void BlockWork_share_levels_0(const BlockWork_0 thread* this_0, int thread_1, KernelContext_0 thread* kernelContext_4)
{
    int operand_1 = int(0);
    for(;;)
    {
        JobArgs_0 device* _S20 = this_0->job_0;
        if(operand_1 < (this_0->job_0->operand_count_0))
        {
        }
        else
        {
            break;
        }
        fill_level_pairs_0(operand_1, &(&(&_S20->operands_0[operand_1])->matrix_0)->tables_0, thread_1, kernelContext_4);
        operand_1 = operand_1 + int(1);
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    return;
}
ulong BlockWork_band_at_0(const BlockWork_0 thread* this_1, int operand_2, int row_1)
{
    ulong _S21 = (&(&this_1->job_0->operands_0[operand_2])->matrix_0)->data_0;
    long _S22 = long(this_1->expert_0) * (&(&this_1->job_0->operands_0[operand_2])->matrix_0)->expert_bytes_0;
    int _S23;
    if(row_1 < (this_1->job_0->rows_1))
    {
        _S23 = row_1 / int(16);
    }
    else
    {
        _S23 = int(0);
    }
    return _S21 + ulong(_S22 + long(_S23) * (&(&this_1->job_0->operands_0[operand_2])->matrix_0)->band_bytes_0);
}
int BlockWork_output_row_0(const BlockWork_0 thread* this_2, int token_1, KernelContext_0 thread* kernelContext_5)
{
    int _S24 = min(token_1, this_2->tokens_0 - int(1));
    int _S25 = or_else_1(this_2->pairs_0, _S24, this_2->first_token_0 + _S24, kernelContext_5);
    return _S25;
}
int parts_of_0(int total_0, int size_0)
{
    int _S26 = (total_0 + size_0 - int(1)) / size_0;
    return _S26;
}
ulong first_chunk_of_0(const Inputs_0 thread* inputs_3, int row_2, int head_0)
{
    int _S27 = parts_of_0(inputs_3->columns_0, int(128));
    int _S28;
    if(inputs_3->halves_0)
    {
        _S28 = int(272);
    }
    else
    {
        _S28 = int(176);
    }
    return inputs_3->data_1 + ulong(row_2 * inputs_3->heads_0 + head_0) * ulong(_S27 * _S28);
}
ulong BlockWork_inputs_of_0(const BlockWork_0 thread* this_3, int token_2, KernelContext_0 thread* kernelContext_6)
{
    Inputs_0 _S29 = this_3->job_0->inputs_2;
    int _S30 = BlockWork_output_row_0(this_3, token_2, kernelContext_6);
    int _S31 = _S30 / this_3->pairs_per_input_0;
    int _S32;
    if(((&this_3->job_0->inputs_2)->heads_0) > int(1))
    {
        _S32 = this_3->expert_0;
    }
    else
    {
        _S32 = int(0);
    }
    thread Inputs_0 _S33 = _S29;
    ulong _S34 = first_chunk_of_0(&_S33, _S31, _S32);
    return _S34;
}
struct Stager_0
{
    int line_0;
    int part_0;
    int block_rows_0;
    int operand_3;
    ulong band_0;
    ushort device* codebook_1;
    ulong inputs_4;
    bool has_inputs_0;
};
Stager_0 Stager_x24init_0(const BlockWork_0 thread* work_0, int thread_2, KernelContext_0 thread* kernelContext_7)
{
    thread Stager_0 _S35;
    (&_S35)->line_0 = thread_2 / int(4);
    (&_S35)->part_0 = thread_2 % int(4);
    JobArgs_0 device* _S36 = work_0->job_0;
    int _S37 = int(64) / work_0->job_0->operand_count_0;
    (&_S35)->block_rows_0 = _S37;
    int _S38 = (&_S35)->line_0 / _S37;
    (&_S35)->operand_3 = _S38;
    int _S39 = work_0->block_0 * (&_S35)->block_rows_0;
    int _S40 = (&_S35)->line_0 % (&_S35)->block_rows_0;
    ulong _S41 = BlockWork_band_at_0(work_0, _S38, _S39 + _S40 / int(16) * int(16));
    (&_S35)->band_0 = _S41;
    (&_S35)->codebook_1 = (&(&(&_S36->operands_0[(&_S35)->operand_3])->matrix_0)->tables_0)->codebook_0;
    ulong _S42 = BlockWork_inputs_of_0(work_0, (&_S35)->line_0, kernelContext_7);
    (&_S35)->inputs_4 = _S42;
    (&_S35)->has_inputs_0 = ((&_S35)->line_0 / int(16) * int(16)) < (work_0->tokens_0);
    return _S35;
}
constant int fc_kChunkBytes_0 [[function_constant(16)]];
constant int kChunkBytes_0 = is_function_constant_defined(fc_kChunkBytes_0) ? fc_kChunkBytes_0 : int(0);
ulong Stager_weights_at_0(const Stager_0 thread* this_4, int chunk_0)
{
    return this_4->band_0 + ulong(chunk_0 * kChunkBytes_0);
}
constant int fc_kLowParts_0 [[function_constant(10)]];
constant int kLowParts_0 = is_function_constant_defined(fc_kLowParts_0) ? fc_kLowParts_0 : int(4);
uint load_word_0(ulong address_0)
{
    return *(uint device*)address_0;
}
constant int fc_kHighOffset_0 [[function_constant(14)]];
constant int kHighOffset_0 = is_function_constant_defined(fc_kHighOffset_0) ? fc_kHighOffset_0 : int(0);
constant int fc_kScalesOffset_0 [[function_constant(15)]];
constant int kScalesOffset_0 = is_function_constant_defined(fc_kScalesOffset_0) ? fc_kScalesOffset_0 : int(0);
constant int fc_kTopsOffset_0 [[function_constant(13)]];
constant int kTopsOffset_0 = is_function_constant_defined(fc_kTopsOffset_0) ? fc_kTopsOffset_0 : int(0);
struct Piece_0
{
    uint4 low_0;
    uint4 more_0;
    uint2 tops_0;
    int part_1;
};
Piece_0 Piece_x24init_0(ulong chunk_1, int row_3, int own_part_0)
{
    thread Piece_0 _S43;
    (&_S43)->part_1 = own_part_0;
    uint4 _S44 = uint4(int4(int(0)) );
    (&_S43)->more_0 = _S44;
    (&_S43)->low_0 = _S44;
    (&_S43)->tops_0 = uint2(int2(int(0)) );
    int _S45 = int(4) / kLowParts_0;
    int low_part_0 = own_part_0 / _S45;
    ulong first_2 = chunk_1 + ulong(int(4) * min(kLowWords_0, int(4)) * (row_3 * kLowParts_0 + low_part_0));
    if(kLowWords_0 == int(1))
    {
        (&_S43)->low_0.x = load_word_0(first_2);
    }
    if(kLowWords_0 == int(2))
    {
        uint2 _S46 = ((*(uint2 device*)((first_2))));
        (&_S43)->low_0 = uint4(_S46, 0U, 0U);
    }
    if(kLowWords_0 >= int(4))
    {
        uint4 _S47 = ((*(uint4 device*)((first_2))));
        (&_S43)->low_0 = _S47;
    }
    if(kLowWords_0 == int(8))
    {
        uint4 _S48 = ((*(uint4 device*)((first_2 + 1024ULL))));
        (&_S43)->more_0 = _S48;
    }
    ulong high_0 = chunk_1 + ulong(kHighOffset_0 + int(4) * kHighBits_0 * (row_3 * int(4) + (&_S43)->part_1));
    if(kHighBits_0 == int(1))
    {
        (&_S43)->more_0.x = load_word_0(high_0);
    }
    if(kHighBits_0 == int(2))
    {
        uint2 _S49 = ((*(uint2 device*)((high_0))));
        (&_S43)->more_0 = uint4(_S49, 0U, 0U);
    }
    if(kTopBits_0 == int(0))
    {
        return _S43;
    }
    int offset_0 = kScalesOffset_0 + int(4) * kScaleWords_0 * row_3 + kTopsOffset_0 + kTopBits_0 * low_part_0;
    int _S50 = offset_0 & int(-4);
    uint word_0 = load_word_0(chunk_1 + ulong(_S50));
    if(kTopBits_0 <= int(4))
    {
        (&_S43)->tops_0.x = word_0 >> uint(offset_0 % int(4) * int(8));
        (&_S43)->tops_0.y = ((&_S43)->tops_0.x) >> uint(int(4) * kTopBits_0);
    }
    else
    {
        ulong both_0 = (ulong(word_0) | (ulong(load_word_0(chunk_1 + ulong(_S50 + int(4)))) << 32U)) >> uint(offset_0 % int(4) * int(8));
        (&_S43)->tops_0 = uint2(uint(both_0), uint(both_0 >> uint(int(4) * kTopBits_0)));
    }
    return _S43;
}
Piece_0 Stager_piece_of_0(const Stager_0 thread* this_5, int chunk_2)
{
    ulong _S51 = Stager_weights_at_0(this_5, chunk_2);
    Piece_0 _S52 = Piece_x24init_0(_S51, this_5->line_0 % int(16), this_5->part_0);
    return _S52;
}
constant int fc_kGroup_0 [[function_constant(2)]];
constant int kGroup_0 = is_function_constant_defined(fc_kGroup_0) ? fc_kGroup_0 : int(32);
bool has_two_groups_0()
{
    return kGroup_0 < int(32);
}
constant int fc_kScales_0 [[function_constant(1)]];
constant int kScales_0 = is_function_constant_defined(fc_kScales_0) ? fc_kScales_0 : int(0);
constant int fc_kScaleColumns_0 [[function_constant(5)]];
constant int kScaleColumns_0 = is_function_constant_defined(fc_kScaleColumns_0) ? fc_kScaleColumns_0 : int(32);
uint scale_bits_0(ulong scales_0, int first_3)
{
    return (load_word_0(scales_0 + ulong(first_3 / int(32) * int(4)))) >> uint(first_3 % int(32));
}
float2 from_halves_0(uint word_1)
{
    return f16tof32_0(uint2(word_1 & 65535U, word_1 >> 16U));
}
float half_at_0(ulong scales_1, int index_3)
{
    return from_halves_0(scale_bits_0(scales_1, int(16) * index_3)).x;
}
int4 from_bytes_0(uint word_2)
{
    return int4(int(word_2 << 24U), int(word_2 << 16U), int(word_2 << 8U), int(word_2)) >> (uint4(24U) );
}
float2 group_scales_0(ulong scales_2, int group_0)
{
    int groups_0 = int(128) / kGroup_0;
    switch(kScales_0)
    {
    case int(1):
        {
            int _S53 = group_0 * kGroup_0 / kScaleColumns_0;
            float _S54 = half_at_0(scales_2, _S53);
            float _S55;
            if(kHasMins_0 != int(0))
            {
                _S55 = half_at_0(scales_2, groups_0 + group_0);
            }
            else
            {
                _S55 = 0.0f;
            }
            return float2(_S54, _S55);
        }
    case int(2):
        {
            return float2((as_type<float>(((scale_bits_0(scales_2, int(16) * group_0)) << 16U))), 0.0f);
        }
    case int(3):
        {
            float own_0 = float(from_bytes_0(scale_bits_0(scales_2, int(32) + int(8) * group_0)).x);
            if(!(kHasMins_0 != int(0)))
            {
                return float2((as_type<float>((load_word_0(scales_2)))) * own_0, 0.0f);
            }
            return from_halves_0(load_word_0(scales_2)) * float2(own_0, float(from_bytes_0(scale_bits_0(scales_2, int(32) + int(8) * (groups_0 + group_0))).x));
        }
    case int(4):
        {
            if(!(kHasMins_0 != int(0)))
            {
                return float2(half_at_0(scales_2, int(0)) * float(2U * ((scale_bits_0(scales_2, int(16) + int(4) * group_0)) & 15U) + 1U), 0.0f);
            }
            return from_halves_0(load_word_0(scales_2)) * float2(float((scale_bits_0(scales_2, int(32) + int(4) * group_0)) & 15U), float((scale_bits_0(scales_2, int(32) + int(4) * (groups_0 + group_0))) & 15U));
        }
    default:
        {
            return float2(1.0f, 0.0f);
        }
    }
}
float4 step_scales_0(ulong chunk_3, int row_4, int step_0)
{
    ulong scales_3 = chunk_3 + ulong(kScalesOffset_0 + int(4) * kScaleWords_0 * row_4);
    if(!has_two_groups_0())
    {
        float2 _S56 = group_scales_0(scales_3, step_0);
        return _S56.xyxy;
    }
    int _S57 = int(2) * step_0;
    float2 _S58 = group_scales_0(scales_3, _S57);
    float2 _S59 = group_scales_0(scales_3, _S57 + int(1));
    return float4(_S58, _S59);
}
bool has_floats_0()
{
    return kBits_0 >= int(16);
}
int input_chunk_bytes_0()
{
    int _S60;
    if(has_floats_0())
    {
        _S60 = int(272);
    }
    else
    {
        _S60 = int(176);
    }
    return _S60;
}
ulong Stager_inputs_at_0(const Stager_0 thread* this_6, int chunk_4)
{
    return this_6->inputs_4 + ulong(chunk_4 * input_chunk_bytes_0());
}
struct HalfInputs_0
{
    array<array<array<array<array<uint, int(2)>, int(2)>, int(2)>, int(4)>, int(2)> codes_0;
    array<float, int(4)> scales_4;
};
struct ByteInputs_0
{
    array<array<array<uint, int(2)>, int(4)>, int(4)> codes_1;
    array<float, int(4)> scales_5;
    array<float, int(4)> sums_0;
    array<float, int(4)> first_half_sums_0;
};
float3 input_scales_0(ulong chunk_5, int step_1)
{
    if(has_floats_0())
    {
        return float3(((HalfInputs_0 device*)chunk_5)->scales_4[step_1], 0.0f, 0.0f);
    }
    ByteInputs_0 device* bytes_0 = (ByteInputs_0 device*)chunk_5;
    float _S61 = bytes_0->scales_5[step_1];
    float _S62;
    if(kHasMins_0 != int(0))
    {
        _S62 = bytes_0->sums_0[step_1];
    }
    else
    {
        _S62 = 0.0f;
    }
    bool _S63;
    if(kHasMins_0 != int(0))
    {
        _S63 = has_two_groups_0();
    }
    else
    {
        _S63 = false;
    }
    float _S64;
    if(_S63)
    {
        _S64 = bytes_0->first_half_sums_0[step_1];
    }
    else
    {
        _S64 = 0.0f;
    }
    return float3(_S61, _S62, _S64);
}
void Stager_stage_scales_0(const Stager_0 thread* this_7, int chunk_6, int step_2, KernelContext_0 thread* kernelContext_8)
{
    int _S65 = this_7->part_0;
    if((this_7->part_0) >= int(2))
    {
        return;
    }
    int _S66 = this_7->line_0;
    ulong _S67 = Stager_weights_at_0(this_7, chunk_6);
    int _S68 = step_2 + _S65;
    float4 _S69 = step_scales_0(_S67, _S66 % int(16), _S68);
    (*kernelContext_8->weight_scales_0)[_S65][this_7->line_0] = _S69;
    if(this_7->has_inputs_0)
    {
        ulong _S70 = Stager_inputs_at_0(this_7, chunk_6);
        (*kernelContext_8->token_scales_0)[_S65][_S66] = input_scales_0(_S70, _S68);
    }
    return;
}
uint Piece_moved_0(uint word_3, int width_1, int from_0, int to_0)
{
    return ((word_3 >> uint(from_0)) & (((1U << uint(width_1)) - 1U) * 16843009U)) << uint(to_0);
}
uint Piece_fields_0(uint4 plane_0, int width_2, int step_3)
{
    int _S71 = step_3 * width_2;
    return ((plane_0[_S71 / int(4)]) >> uint(_S71 % int(4))) & (((1U << uint(width_2)) - 1U) * 286331153U);
}
uint Piece_bytes_0(const Piece_0 thread* this_8, int step_4, int late_0, int operand_4, ushort device* codebook_2, KernelContext_0 thread* kernelContext_9)
{
    int index_4 = int(2) * step_4 + late_0;
    uint nibbles_0;
    if(kBits_0 == int(8))
    {
        if(index_4 < int(4))
        {
            nibbles_0 = this_8->low_0[index_4 % int(4)];
        }
        else
        {
            nibbles_0 = this_8->more_0[index_4 % int(4)];
        }
        return nibbles_0;
    }
    if(kHasTable_0 == int(0))
    {
        int _S72 = int(4) * late_0;
        int _S73 = step_4 * kHighBits_0;
        return (Piece_moved_0(this_8->low_0[step_4], int(4), _S72, int(4) * kIsLeftAligned_0)) | (Piece_moved_0(this_8->more_0[_S73 / int(4)], kHighBits_0, _S72 + _S73 % int(4), int(4) - kHighBits_0 * kIsLeftAligned_0));
    }
    if(kEntry_0 > int(0))
    {
        int _S74 = index_4 % int(4);
        uint entry_1 = (((this_8->low_0[index_4 / int(4)]) >> uint(_S74 * int(8))) & 255U) | ((((this_8->tops_0[index_4 / int(4)]) >> uint(_S74 * kTopBits_0)) & ((1U << uint(kTopBits_0)) - 1U)) << 8U);
        if(kEntry_0 == int(8))
        {
            nibbles_0 = 2U * entry_1 + uint(this_8->part_1 % int(2));
        }
        else
        {
            nibbles_0 = entry_1;
        }
        nibbles_0 = uint(*(codebook_2 + nibbles_0));
    }
    else
    {
        nibbles_0 = (Piece_fields_0(this_8->low_0, kLowWords_0, step_4)) >> uint(int(16) * late_0);
    }
    uint nibbles_1 = nibbles_0 | (((Piece_fields_0(this_8->more_0, kHighBits_0, step_4)) << uint(kBits_0 - int(1))) >> uint(int(16) * late_0));
    return ((*kernelContext_9->level_pairs_0)[operand_4][nibbles_1 & 255U]) | (((*kernelContext_9->level_pairs_0)[operand_4][(nibbles_1 >> 8U) & 255U]) << 16U);
}
uint4 Stager_weight_bytes_0(const Stager_0 thread* this_9, const Piece_0 thread* piece_0, int step_5, KernelContext_0 thread* kernelContext_10)
{
    thread uint4 codes_2;
    int i_1 = int(0);
    for(;;)
    {
        if(i_1 < int(4))
        {
        }
        else
        {
            break;
        }
        uint _S75 = Piece_bytes_0(piece_0, step_5 + i_1 / int(2), i_1 % int(2), this_9->operand_3, this_9->codebook_1, kernelContext_10);
        codes_2[i_1] = _S75;
        i_1 = i_1 + int(1);
    }
    return codes_2;
}
int byte_codes_offset_0(int part_2, int step_6)
{
    return int(8) * (part_2 * int(4) + step_6);
}
uint4 Stager_input_bytes_0(const Stager_0 thread* this_10, int chunk_7, int step_7)
{
    ulong _S76 = Stager_inputs_at_0(this_10, chunk_7);
    uint4 _S77 = ((*(uint4 device*)((_S76 + ulong(byte_codes_offset_0(this_10->part_0, step_7))))));
    return _S77;
}
uint4 load_halves_0(ulong chunk_8, int row_5, int part_3, int step_8, int term_0)
{
    uint4 _S78 = ((*(uint4 device*)((chunk_8 + ulong((step_8 * (kBits_0 / int(16)) + term_0) * int(1024) + int(16) * (row_5 * int(4) + part_3))))));
    return _S78;
}
int half_codes_offset_0(int part_4, int step_9)
{
    return int(16) * ((step_9 / int(2) * int(4) + part_4) * int(2) + step_9 % int(2));
}
void stage_0(const Stager_0 thread* own_1, const Piece_0 thread* piece_1, int chunk_9, int step_10, KernelContext_0 thread* kernelContext_11)
{
    Stager_stage_scales_0(own_1, chunk_9, step_10, kernelContext_11);
    if(!has_floats_0())
    {
        int _S79 = own_1->part_0;
        int _S80 = own_1->line_0;
        uint4 _S81 = Stager_weight_bytes_0(own_1, piece_1, step_10, kernelContext_11);
        (*kernelContext_11->weights_0)[int(0)][own_1->part_0][own_1->line_0] = _S81;
        if(own_1->has_inputs_0)
        {
            uint4 _S82 = Stager_input_bytes_0(own_1, chunk_9, step_10);
            (*kernelContext_11->inputs_0)[int(0)][_S79][_S80] = _S82;
        }
        return;
    }
    int i_2 = int(0);
    for(;;)
    {
        if(i_2 < (kBits_0 / int(8)))
        {
        }
        else
        {
            break;
        }
        int _S83 = own_1->part_0;
        int _S84 = own_1->line_0;
        ulong _S85 = Stager_weights_at_0(own_1, chunk_9);
        uint4 _S86 = load_halves_0(_S85, _S84 % int(16), _S83, step_10 + i_2 % int(2), i_2 / int(2));
        (*kernelContext_11->weights_0)[i_2][own_1->part_0][own_1->line_0] = _S86;
        i_2 = i_2 + int(1);
    }
    i_2 = int(0);
    for(;;)
    {
        if(i_2 < int(2))
        {
        }
        else
        {
            break;
        }
        if(own_1->has_inputs_0)
        {
            int _S87 = own_1->part_0;
            ulong _S88 = Stager_inputs_at_0(own_1, chunk_9);
            uint4 _S89 = ((*(uint4 device*)((_S88 + ulong(half_codes_offset_0(_S87, step_10 + i_2))))));
            (*kernelContext_11->inputs_0)[i_2][own_1->part_0][own_1->line_0] = _S89;
        }
        i_2 = i_2 + int(1);
    }
    return;
}
float add_halves_0(float total_1, uint4 weights_1, uint4 inputs_5)
{
    float _S90 = total_1;
    int i_3 = int(0);
    for(;;)
    {
        if(i_3 < int(4))
        {
        }
        else
        {
            break;
        }
        float2 a_0 = from_halves_0(weights_1[i_3]);
        float2 b_0 = from_halves_0(inputs_5[i_3]);
        float _S91 = fma(a_0.y, b_0.y, fma(a_0.x, b_0.x, _S90));
        int i_4 = i_3 + int(1);
        _S90 = _S91;
        i_3 = i_4;
    }
    return _S90;
}
float part_of_halves_0(int step_11, int part_5, int row_6, int token_3, KernelContext_0 thread* kernelContext_12)
{
    uint4 given_0 = (*kernelContext_12->inputs_0)[step_11][part_5][token_3];
    float total_2 = add_halves_0(0.0f, (*kernelContext_12->weights_0)[step_11][part_5][row_6], (*kernelContext_12->inputs_0)[step_11][part_5][token_3]);
    float _S92;
    if(kBits_0 == int(32))
    {
        _S92 = add_halves_0(total_2, (*kernelContext_12->weights_0)[int(2) + step_11][part_5][row_6], given_0);
    }
    else
    {
        _S92 = total_2;
    }
    return _S92;
}
float total_of_halves_0(int step_12, int row_7, int token_4, KernelContext_0 thread* kernelContext_13)
{
    int part_6 = int(0);
    float total_3 = 0.0f;
    for(;;)
    {
        if(part_6 < int(4))
        {
        }
        else
        {
            break;
        }
        float _S93 = part_of_halves_0(step_12, part_6, row_7, token_4, kernelContext_13);
        float _S94 = part_of_halves_0(step_12, part_6 + int(1), row_7, token_4, kernelContext_13);
        float total_4 = total_3 + (_S93 + _S94);
        part_6 = part_6 + int(2);
        total_3 = total_4;
    }
    return total_3;
}
int2 add_bytes_0(int2 totals_0, uint2 weights_2, uint2 inputs_6)
{
    thread int2 _S95 = totals_0;
    int _S96 = (((totals_0.x) + int(dot(float4(as_type<char4>((weights_2.x))), float4(as_type<char4>((inputs_6.x)))))));
    _S95.x = _S96;
    if(has_two_groups_0())
    {
        int _S97 = _S95.x;
        int _S98 = (((_S95.y) + int(dot(float4(as_type<char4>((weights_2.y))), float4(as_type<char4>((inputs_6.y)))))));
        return int2(_S97, _S98);
    }
    int _S99 = (((_S95.x) + int(dot(float4(as_type<char4>((weights_2.y))), float4(as_type<char4>((inputs_6.y)))))));
    return int2(_S99, int(0));
}
float4 totals_of_bytes_0(const array<uint4, int(4)> thread* row_8, int token_5, KernelContext_0 thread* kernelContext_14)
{
    int4 totals_1 = int4(int(0)) ;
    int part_7 = int(0);
    for(;;)
    {
        if(part_7 < int(4))
        {
        }
        else
        {
            break;
        }
        int2 _S100 = add_bytes_0(totals_1.xy, (*row_8)[part_7].xy, (*kernelContext_14->inputs_0)[int(0)][part_7][token_5].xy);
        int2 _S101 = add_bytes_0(totals_1.zw, (*row_8)[part_7].zw, (*kernelContext_14->inputs_0)[int(0)][part_7][token_5].zw);
        int4 _S102 = int4(_S100, _S101);
        int part_8 = part_7 + int(1);
        totals_1 = _S102;
        part_7 = part_8;
    }
    return float4(totals_1);
}
float scaled_step_0(float2 totals_2, float4 scales_6, float3 given_1)
{
    float sum_0 = totals_2.x * scales_6.x;
    bool _S103 = has_two_groups_0();
    float sum_1;
    if(_S103)
    {
        sum_1 = fma(totals_2.y, scales_6.z, sum_0);
    }
    else
    {
        sum_1 = sum_0;
    }
    float sum_2 = sum_1 * given_1.x;
    if(kHasMins_0 == int(0))
    {
        return sum_2;
    }
    if(_S103)
    {
        float _S104 = given_1.z;
        sum_1 = fma(scales_6.w, given_1.y - _S104, fma(scales_6.y, _S104, sum_2));
    }
    else
    {
        sum_1 = fma(scales_6.y, given_1.y, sum_2);
    }
    return sum_1;
}
float scaled_steps_0(float4 totals_3, int row_9, int token_6, KernelContext_0 thread* kernelContext_15)
{
    return scaled_step_0(totals_3.xy, (*kernelContext_15->weight_scales_0)[int(0)][row_9], (*kernelContext_15->token_scales_0)[int(0)][token_6]) + scaled_step_0(totals_3.zw, (*kernelContext_15->weight_scales_0)[int(1)][row_9], (*kernelContext_15->token_scales_0)[int(1)][token_6]);
}
void add_steps_0(array<float4, int(4)> thread* sums_1, int tokens_4, int thread_3, KernelContext_0 thread* kernelContext_16)
{
    int band_1 = int(0);
    for(;;)
    {
        if(band_1 < int(4))
        {
        }
        else
        {
            break;
        }
        int row_10 = band_1 * int(16) + thread_3 % int(16);
        uint4 _S105 = (*kernelContext_16->weights_0)[int(0)][int(0)][row_10];
        uint4 _S106 = (*kernelContext_16->weights_0)[int(0)][int(1)][row_10];
        uint4 _S107 = (*kernelContext_16->weights_0)[int(0)][int(2)][row_10];
        uint4 _S108 = (*kernelContext_16->weights_0)[int(0)][int(3)][row_10];
        int run_0 = int(0);
        for(;;)
        {
            if(run_0 < int(4))
            {
            }
            else
            {
                break;
            }
            int _S109 = run_0 * int(16);
            if(_S109 < tokens_4)
            {
                int token_7 = _S109 + thread_3 / int(16);
                float4 totals_4;
                if(has_floats_0())
                {
                    float _S110 = total_of_halves_0(int(0), row_10, token_7, kernelContext_16);
                    float _S111 = total_of_halves_0(int(1), row_10, token_7, kernelContext_16);
                    totals_4 = float4(_S110, 0.0f, _S111, 0.0f);
                }
                else
                {
                    thread array<uint4, int(4)> _S112;
                    _S112[int(0)] = _S105;
                    _S112[int(1)] = _S106;
                    _S112[int(2)] = _S107;
                    _S112[int(3)] = _S108;
                    float4 _S113 = totals_of_bytes_0(&_S112, token_7, kernelContext_16);
                    totals_4 = _S113;
                }
                float _S114 = scaled_steps_0(totals_4, row_10, token_7, kernelContext_16);
                (*sums_1)[run_0][band_1] = (*sums_1)[run_0][band_1] + _S114;
            }
            run_0 = run_0 + int(1);
        }
        band_1 = band_1 + int(1);
    }
    return;
}
float sigmoid_0(float x_0)
{
    float _S115;
    if(x_0 < -80.0f)
    {
        _S115 = -80.0f;
    }
    else
    {
        _S115 = x_0;
    }
    return 1.0f / (1.0f + exp2(-1.4426950216293335f * _S115));
}
float silu_0(float x_1)
{
    return x_1 * sigmoid_0(x_1);
}
float soft_cap_0(float x_2, float limit_1)
{
    return limit_1 * (2.0f * sigmoid_0(2.0f * x_2 / limit_1) - 1.0f);
}
float normal_share_below_0(float x_3)
{
    float t_0 = 1.0f / (1.0f + 0.23164187371730804f * abs(x_3));
    float tail_0 = 0.5f * (t_0 * (0.25482958555221558f + t_0 * (-0.2844967246055603f + t_0 * (1.42141377925872803f + t_0 * (-1.45315206050872803f + t_0 * 1.06140542030334473f))))) * exp(-0.5f * x_3 * x_3);
    float _S116;
    if(x_3 < 0.0f)
    {
        _S116 = tail_0;
    }
    else
    {
        _S116 = 1.0f - tail_0;
    }
    return _S116;
}
float softplus_0(float x_4)
{
    float _S117;
    if(x_4 > 20.0f)
    {
        _S117 = x_4;
    }
    else
    {
        if(x_4 < -8.0f)
        {
            _S117 = exp(x_4);
        }
        else
        {
            _S117 = log(1.0f + exp(x_4));
        }
    }
    return _S117;
}
float at_most_0(float x_5, float limit_2)
{
    float _S118;
    if(x_5 > limit_2)
    {
        _S118 = limit_2;
    }
    else
    {
        _S118 = x_5;
    }
    return _S118;
}
float clamped_0(float x_6, float limit_3)
{
    return - at_most_0(- at_most_0(x_6, limit_3), limit_3);
}
float activate_0(float x_7, const ActivationArgs_0 thread* activation_1)
{
    float _S119 = activation_1->limit_0;
    switch(activation_1->kind_0)
    {
    case int(1):
        {
            return silu_0(x_7);
        }
    case int(2):
        {
            return x_7 * sigmoid_0(x_7 * (x_7 * x_7 * 0.07135481387376785f + 1.59576916694641113f));
        }
    case int(3):
        {
            return sigmoid_0(x_7);
        }
    case int(4):
        {
            return soft_cap_0(x_7, _S119);
        }
    case int(5):
        {
            return soft_cap_0(x_7, _S119) * sigmoid_0(x_7);
        }
    case int(6):
        {
            return x_7 * normal_share_below_0(x_7);
        }
    case int(7):
        {
            float _S120;
            if(x_7 < 0.0f)
            {
                _S120 = 0.0f;
            }
            else
            {
                _S120 = x_7 * x_7;
            }
            return _S120;
        }
    case int(8):
        {
            return softplus_0(x_7);
        }
    case int(9):
        {
            return clamped_0(x_7, _S119);
        }
    case int(10):
        {
            return silu_0(at_most_0(x_7, _S119));
        }
    case int(11):
        {
            float _S121 = at_most_0(x_7, _S119);
            return _S121 * sigmoid_0(1.70200002193450928f * _S121);
        }
    case int(12):
        {
            return clamped_0(x_7, _S119) + 1.0f;
        }
    default:
        {
            return x_7;
        }
    }
}
float device* row_of_0(const Rows_0 thread* rows_3, int row_11)
{
    return rows_3->data_2 + long(row_11) * rows_3->stride_0;
}
void BlockWork_finish_0(const BlockWork_0 thread* this_11, int token_8, int row_12, float2 sums_2, KernelContext_0 thread* kernelContext_17)
{
    bool _S122;
    if(token_8 >= (this_11->tokens_0))
    {
        _S122 = true;
    }
    else
    {
        _S122 = row_12 >= (this_11->job_0->rows_1);
    }
    if(_S122)
    {
        return;
    }
    int which_0 = int(0);
    float result_1 = 1.0f;
    for(;;)
    {
        JobArgs_0 device* _S123 = this_11->job_0;
        if(which_0 < (this_11->job_0->operand_count_0))
        {
        }
        else
        {
            break;
        }
        float _S124;
        if(which_0 == int(0))
        {
            _S124 = sums_2.x;
        }
        else
        {
            _S124 = sums_2.y;
        }
        float _S125 = (&_S123->operands_0[which_0])->scale_1;
        int _S126 = this_11->expert_0;
        float _S127 = or_else_0((&_S123->operands_0[which_0])->expert_scales_0, this_11->expert_0, 1.0f, kernelContext_17);
        float x_8 = _S124 * (_S125 * _S127);
        float _S128 = or_else_0((&_S123->operands_0[which_0])->bias_0, _S126 * (&_S123->operands_0[which_0])->bias_stride_0 + row_12, 0.0f, kernelContext_17);
        float _S129 = x_8 + _S128;
        thread ActivationArgs_0 _S130 = (&_S123->operands_0[which_0])->activation_0;
        float _S131 = activate_0(_S129, &_S130);
        float result_2 = result_1 * _S131;
        which_0 = which_0 + int(1);
        result_1 = result_2;
    }
    int _S132 = BlockWork_output_row_0(this_11, token_8, kernelContext_17);
    int column_0 = this_11->expert_0 * this_11->job_0->head_stride_0 + row_12;
    if(((&this_11->job_0->addend_0)->data_2) != nullptr)
    {
        thread Rows_0 _S133 = this_11->job_0->addend_0;
        float device* _S134 = row_of_0(&_S133, _S132);
        result_1 = result_1 + *(_S134 + column_0);
    }
    if(((&this_11->job_0->factor_0)->data_2) != nullptr)
    {
        thread Rows_0 _S135 = this_11->job_0->factor_0;
        float device* _S136 = row_of_0(&_S135, _S132);
        result_1 = result_1 * *(_S136 + column_0);
    }
    thread Rows_0 _S137 = (&this_11->job_0->out_0)->rows_0;
    float device* _S138 = row_of_0(&_S137, _S132);
    *(_S138 + column_0) = result_1;
    return;
}
[[kernel]] void main_0(uint3 sv_groupthreadid_0 [[thread_position_in_threadgroup]], uint3 block_1 [[threadgroup_position_in_grid]], Constants_0 constant* constants_1 [[buffer(0)]])
{
    int chunk_10;
    int step_13;
    int _S139;
    thread KernelContext_0 kernelContext_18;
    (&kernelContext_18)->constants_0 = constants_1;
    threadgroup array<array<uint, int(256)>, int(2)> level_pairs_1;
    (&kernelContext_18)->level_pairs_0 = &level_pairs_1;
    threadgroup array<array<float4, int(64)>, int(2)> weight_scales_1;
    (&kernelContext_18)->weight_scales_0 = &weight_scales_1;
    threadgroup array<array<float3, int(64)>, int(2)> token_scales_1;
    (&kernelContext_18)->token_scales_0 = &token_scales_1;
    threadgroup array<array<array<uint4, int(64)>, int(4)>, int(4)> weights_3;
    (&kernelContext_18)->weights_0 = &weights_3;
    threadgroup array<array<array<uint4, int(64)>, int(4)>, int(2)> inputs_7;
    (&kernelContext_18)->inputs_0 = &inputs_7;
    uint sv_groupindex_0 = (sv_groupthreadid_0[int(2)] + sv_groupthreadid_0[int(1)]) * 256U + sv_groupthreadid_0[int(0)];
    BlockWork_0 _S140 = BlockWork_x24init_0(int3(block_1), &kernelContext_18);
    if((_S140.tokens_0) <= int(0))
    {
        return;
    }
    thread BlockWork_0 _S141 = _S140;
    BlockWork_share_levels_0(&_S141, sv_groupindex_0, &kernelContext_18);
    thread BlockWork_0 _S142 = _S140;
    Stager_0 _S143 = Stager_x24init_0(&_S142, sv_groupindex_0, &kernelContext_18);
    int _S144 = _S140.job_0->chunks_0;
    int _S145 = _S140.job_0->segment_chunks_0;
    float4 _S146 = float4(0.0f) ;
    thread array<float4, int(4)> totals_5;
    totals_5[int(0)] = _S146;
    totals_5[int(1)] = _S146;
    totals_5[int(2)] = _S146;
    totals_5[int(3)] = _S146;
    int begin_0 = int(0);
    for(;;)
    {
        if(begin_0 < _S144)
        {
        }
        else
        {
            break;
        }
        thread array<float4, int(4)> sums_3;
        sums_3[int(0)] = _S146;
        sums_3[int(1)] = _S146;
        sums_3[int(2)] = _S146;
        sums_3[int(3)] = _S146;
        chunk_10 = begin_0;
        for(;;)
        {
            int _S147 = begin_0 + _S145;
            _S139 = _S147;
            if(chunk_10 < (min(_S147, _S144)))
            {
            }
            else
            {
                break;
            }
            thread Stager_0 _S148 = _S143;
            Piece_0 _S149 = Stager_piece_of_0(&_S148, chunk_10);
            step_13 = int(0);
            for(;;)
            {
                if(step_13 < int(4))
                {
                }
                else
                {
                    break;
                }
                thread Stager_0 _S150 = _S143;
                thread Piece_0 _S151 = _S149;
                stage_0(&_S150, &_S151, chunk_10, step_13, &kernelContext_18);
                threadgroup_barrier(mem_flags::mem_threadgroup);
                add_steps_0(&sums_3, _S140.tokens_0, sv_groupindex_0, &kernelContext_18);
                threadgroup_barrier(mem_flags::mem_threadgroup);
                step_13 = step_13 + int(2);
            }
            chunk_10 = chunk_10 + int(1);
        }
        step_13 = int(0);
        for(;;)
        {
            if(step_13 < int(4))
            {
            }
            else
            {
                break;
            }
            totals_5[step_13] = totals_5[step_13] + sums_3[step_13];
            step_13 = step_13 + int(1);
        }
        begin_0 = _S139;
    }
    chunk_10 = int(0);
    for(;;)
    {
        int _S152 = chunk_10 * int(16);
        if(_S152 < (_S140.tokens_0))
        {
        }
        else
        {
            break;
        }
        float4 first_4 = totals_5[int(0)];
        totals_5[int(0)] = totals_5[int(1)];
        totals_5[int(1)] = totals_5[int(2)];
        totals_5[int(2)] = totals_5[int(3)];
        totals_5[int(3)] = first_4;
        int _S153 = sv_groupindex_0 % int(16);
        float4 first_5 = first_4;
        step_13 = _S153;
        for(;;)
        {
            if(step_13 < (_S143.block_rows_0))
            {
            }
            else
            {
                break;
            }
            int _S154 = _S152 + sv_groupindex_0 / int(16);
            int _S155 = _S140.block_0 * _S143.block_rows_0 + step_13;
            float2 _S156 = first_5.xz;
            thread BlockWork_0 _S157 = _S140;
            BlockWork_finish_0(&_S157, _S154, _S155, _S156, &kernelContext_18);
            float4 _S158 = first_5.yzwx;
            int row_13 = step_13 + int(16);
            first_5 = _S158;
            step_13 = row_13;
        }
        chunk_10 = chunk_10 + int(1);
    }
    return;
}
